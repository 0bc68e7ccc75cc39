#include "linear/l1_sweep.hpp"

#include <cmath>

namespace nearplane {
namespace {

template <bool kSoftmax>
double descend(const QuadraticModel& model, Index feature, Index k, Matrix<double> coef,
               Matrix<double> all_scores) {
  const SparseRow<double> column = model.columns.row(feature);
  const double* probabilities = kSoftmax ? model.probabilities.row(k) : nullptr;
  double *scores = all_scores.row(k), *means = all_scores.row(coef.cols);
  const double old = coef(feature, k), l1 = model.l1[feature];
  double slope = model.gradient(feature, k) + model.l2[feature] * old;
  double curvature = model.l2[feature];
  for (Index j = 0; j < column.size; ++j) {
    const Index i = column.columns[j];
    const double x = column.values[j], term = x * model.weights[i];
    if constexpr (kSoftmax) {
      slope += term * probabilities[i] * (scores[i] - means[i]);
      curvature += term * probabilities[i] * x * (1 - probabilities[i]);
    } else {
      slope += term * scores[i];
      curvature += term * x;
    }
  }
  // Without curvature the model is linear here, and can only ask for zero.
  const double pull = curvature * old - slope;
  const double next = std::abs(pull) <= l1 ? 0
                      : curvature > 0      ? (pull - std::copysign(l1, pull)) / curvature
                                           : old;
  const double step = next - old;
  if (step == 0) return 0;
  coef(feature, k) = next;
  for (Index j = 0; j < column.size; ++j) {
    const Index i = column.columns[j];
    scores[i] += step * column.values[j];
    if constexpr (kSoftmax) means[i] += step * column.values[j] * probabilities[i];
  }
  return l1 * (std::abs(old) - std::abs(next)) - step * (slope + curvature * step / 2);
}

}  // namespace

double sweep_l1(Context& context, const QuadraticModel& model, std::span<const Index> order,
                Matrix<double> coef, Matrix<double> scores) {
  const auto step = model.probabilities.data ? descend<true> : descend<false>;
  double decrease = 0;
  Index unpolled = 0;
  for (const Index coordinate : order) {
    const Index feature = coordinate / coef.cols;
    decrease += step(model, feature, coordinate % coef.cols, coef, scores);
    if ((unpolled += model.columns.row(feature).size + 1) > 100'000) {
      context.poll();
      unpolled = 0;
    }
  }
  return decrease;
}

}  // namespace nearplane
