#include "simd/logistic_dual_kernels.hpp"

#include <algorithm>
#include <cmath>

#include "simd/sparse_rows.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using Doubles = Batch<double>;
constexpr Index kWidth = kLanes<double>;
constexpr double kTiny = 1e-100;

template <class T>
RowOutcome visit_binary(const LogisticDual& dual, SparseRow<T> row, Index label, double cost,
                        double squared_norm, double& belief) {
  const double sign = label ? 1 : -1;
  const double margin = sign * (dot(row, dual.coef) + *dual.intercepts);
  const double odds = std::exp(-std::clamp(margin, -150.0, 150.0));
  const double wrong = odds / (1 + odds);
  const double overshoot = std::max(-margin, 0.0);
  if (std::isinf(squared_norm)) {
    const double loss = std::log1p(margin > 0 ? odds : 1 / odds) + overshoot;
    return {loss + belief * (margin + std::log(belief + kTiny)) +
                (1 - belief) * std::log(1 - belief + kTiny),
            loss};
  }
  // Logarithms would double the time of a short row. The entropy's curvature halfway there serves
  // for the step, and gives estimates that are good enough to say when to measure.
  const double distance = wrong - belief, middle = belief + distance / 2;
  const double variance = middle * (1 - middle) + kTiny;
  const double step = distance / (1 + cost * (squared_norm + dual.intercept_step) * variance);
  belief += step;
  add(row, sign * cost * step, dual.coef);
  *dual.balance += sign * cost * step;
  *dual.intercepts += sign * cost * step * dual.intercept_step;
  return {distance * distance / (2 * variance), wrong + overshoot};
}

template <class T>
RowOutcome visit_softmax(const LogisticDual& dual, SparseRow<T> row, Index label, double cost,
                         double squared_norm, double* beliefs) {
  const Index width = dual.width;
  double *scores = dual.scratch, *moves = dual.scratch + width;
  std::copy_n(dual.intercepts, width, scores);
  add_scores(row, dual.coef, width, scores);
  Doubles tops = load(scores), sums(0.0), gaps(0.0), distances(0.0);
  for (Index k = kWidth; k < width; k += kWidth) tops = xsimd::max(tops, load(scores + k));
  const double top = xsimd::reduce_max(tops);
  for (Index k = 0; k < width; k += kWidth) {
    const Doubles score = load(scores + k) - top, belief = load(beliefs + k);
    const Doubles term = xsimd::exp(score);
    term.store_aligned(moves + k);
    sums += term;
    gaps += xsimd::select(belief > 0.0, belief * (xsimd::log(belief + kTiny) - score), belief);
  }
  const double sum = xsimd::reduce_add(sums), log_sum = std::log(sum);
  for (Index k = 0; k < width; k += kWidth) {
    const Doubles move = load(moves + k) * (1 / sum) - load(beliefs + k);
    move.store_aligned(moves + k);
    distances += move * move;
  }
  const double gap = xsimd::reduce_add(gaps) + log_sum;
  // The best share of the way to the probabilities, if the entropy were the gap's parabola.
  const double curvature =
      cost * (squared_norm + dual.intercept_step) * xsimd::reduce_add(distances);
  const double share = gap > 0 ? gap / (gap + curvature / 2) : 0;
  if (share > 0) {
    for (Index k = 0; k < width; k += kWidth) {
      const Doubles step = share * load(moves + k), move = -cost * step;
      (load(beliefs + k) + step).store_aligned(beliefs + k);
      (load(dual.balance + k) + move).store_aligned(dual.balance + k);
      (load(dual.intercepts + k) + move * dual.intercept_step).store_aligned(dual.intercepts + k);
      move.store_aligned(moves + k);
    }
    add_multiples(row, moves, width, dual.coef);
  }
  return {gap, log_sum + top - scores[label]};
}

template <class T>
RowOutcome visit(const LogisticDual& dual, SparseRow<T> row, Index label, double cost,
                 double squared_norm, double* beliefs) {
  return dual.n_scores == 1 ? visit_binary(dual, row, label, cost, squared_norm, *beliefs)
                            : visit_softmax(dual, row, label, cost, squared_norm, beliefs);
}

template <class T>
constexpr LogisticDualKernels<T> kLogisticDual{.lanes = kWidth, .visit = visit<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kLogisticDual<float>)
NEARPLANE_EXPORT_KERNELS(kLogisticDual<double>)
