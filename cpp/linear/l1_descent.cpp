#include "linear/l1_descent.hpp"

#include <cmath>
#include <vector>

#include "core/buffer.hpp"
#include "linear/shuffle.hpp"

namespace nearplane {
namespace {

// The sum of term(j), in four chains so that no addition waits for the last.
[[gnu::always_inline]] inline double sum_of(Index size, const auto& term) {
  double sums[4] = {};
  Index j = 0;
  for (; j + 4 <= size; j += 4) {
    for (Index lane = 0; lane < 4; ++lane) sums[lane] += term(j + lane);
  }
  for (; j < size; ++j) sums[0] += term(j);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

struct Coordinate {
  Index feature, score;
  double curvature;  // Negative until the first visit.
};

// Moves `value` to the minimum along its coordinate, and returns the decrease.
double minimise_along(double& value, double slope, double curvature, double l1) {
  // Without curvature the model is linear here, and can only ask for zero.
  const double old = value, pull = curvature * old - slope;
  value = std::abs(pull) <= l1 ? 0
          : curvature > 0      ? (pull - std::copysign(l1, pull)) / curvature
                               : old;
  const double step = value - old;
  return l1 * (std::abs(old) - std::abs(value)) - step * (slope + curvature * step / 2);
}

// `visit` minimises along one coordinate and returns the decrease.
template <class Visit>
L1Summary sweep_until_slow(std::span<const Index> order, const L1Options& options,
                           Matrix<const double> coef, const Visit& visit) {
  std::vector<Coordinate> all;
  all.reserve(order.size());
  for (const Index place : order) all.push_back({place / coef.cols, place % coef.cols, -1});
  std::span<Coordinate> active = all;
  Shuffle shuffle;
  double total = 0;
  for (Index count = 1; count <= options.max_sweeps; ++count) {
    double gain = 0;
    for (Coordinate& coordinate : active) gain += visit(coordinate);
    total += gain;
    const bool slowing = count * gain <= options.least_gain * total;
    if (slowing && active.size() == all.size()) return {total, true};
    // Most candidates stay at zero, so they get only an occasional look.
    std::size_t size = 0;
    for (Coordinate& c : all) {
      if (slowing || coef(c.feature, c.score) != 0) std::swap(c, all[size++]);
    }
    shuffle(active = std::span(all).first(size));
  }
  return {total, false};
}

template <bool kSoftmax>
class Descent {
 public:
  Descent(Context& context, const QuadraticModel& model, Matrix<double> coef)
      : context_(context), model_(model), coef_(coef), scores_((coef.cols + 1) * n_rows_, 0.0) {}

  L1Summary solve(std::span<const Index> order, const L1Options& options) {
    return sweep_until_slow(order, options, coef_, [this](Coordinate& c) { return visit(c); });
  }

 private:
  double visit(Coordinate& coordinate) {
    const SparseRow<double> column = model_.columns.row(coordinate.feature);
    if ((unpolled_ += column.size + 16) > 100'000) {
      context_.poll();
      unpolled_ = 0;
    }
    if (column.size > 0 && column.columns[column.size - 1] - column.columns[0] == column.size - 1) {
      return move(coordinate, column,
                  [first = Index{column.columns[0]}](Index j) { return first + j; });
    }
    return move(coordinate, column, [rows = column.columns](Index j) { return Index{rows[j]}; });
  }

  // Returns the decrease of the model.
  double move(Coordinate& coordinate, const SparseRow<double> column, const auto row_of) {
    const Index feature = coordinate.feature, k = coordinate.score;
    const double *x = column.values, *weights = model_.weights.data();
    const double* chances = kSoftmax ? model_.probabilities.row(k) : nullptr;
    double *scores = &scores_[k * n_rows_], *means = &scores_[coef_.cols * n_rows_];
    const double old = coef_(feature, k), l1 = model_.l1[feature], l2 = model_.l2[feature];
    if (coordinate.curvature < 0) {
      coordinate.curvature =
          l2 + sum_of(column.size, [=](Index j) {
            const Index i = row_of(j);
            return x[j] * x[j] * weights[i] * (kSoftmax ? chances[i] * (1 - chances[i]) : 1);
          });
    }
    const double slope =
        model_.gradient(feature, k) + l2 * old + sum_of(column.size, [=](Index j) {
          const Index i = row_of(j);
          return x[j] * weights[i] * (kSoftmax ? chances[i] * (scores[i] - means[i]) : scores[i]);
        });
    const double decrease = minimise_along(coef_(feature, k), slope, coordinate.curvature, l1);
    const double step = coef_(feature, k) - old;
    if (step == 0) return 0;
    for (Index j = 0; j < column.size; ++j) {
      const Index i = row_of(j);
      scores[i] += step * x[j];
      if constexpr (kSoftmax) means[i] += step * x[j] * chances[i];
    }
    return decrease;
  }

  Context& context_;
  const QuadraticModel& model_;
  Matrix<double> coef_;
  Index n_rows_ = model_.columns.cols, unpolled_ = 0;
  // The design times (coef - start) for each class, then their mean under softmax.
  Buffer<double> scores_;
};

}  // namespace

L1Summary descend_l1(Context& context, const QuadraticModel& model, std::span<const Index> order,
                     const L1Options& options, Matrix<double> coef) {
  return model.probabilities.data ? Descent<true>(context, model, coef).solve(order, options)
                                  : Descent<false>(context, model, coef).solve(order, options);
}

L1Summary descend_quadratic(Context& context, Matrix<const double> hessian,
                            std::span<double> gradient, std::span<const double> l1,
                            std::span<const Index> order, const L1Options& options,
                            std::span<double> coef) {
  Index visits = 0;
  return sweep_until_slow(order, options, {coef.data(), hessian.rows, 1}, [&](Coordinate& c) {
    if (++visits % 256 == 0) context.poll();
    const Index j = c.feature;
    const double old = coef[j], *row = hessian.row(j);
    const double decrease = minimise_along(coef[j], gradient[j], row[j], l1[j]);
    if (const double step = coef[j] - old; step != 0) {
      for (Index i = 0; i < hessian.cols; ++i) gradient[i] += step * row[i];
    }
    return decrease;
  });
}

}  // namespace nearplane
