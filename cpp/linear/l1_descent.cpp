#include "linear/l1_descent.hpp"

#include <cmath>
#include <vector>

#include "core/buffer.hpp"
#include "linear/shuffle.hpp"
#include "simd/descent_kernels.hpp"

namespace nearplane {
namespace {

// A column that is constant on the rows with curvature keeps this share of it, against rounding.
constexpr double kLeastSpread = 1e-8;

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
  double overlap;    // The Hessian's entry for it and the intercept.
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
  for (const Index place : order) all.push_back({place / coef.cols, place % coef.cols, -1, 0});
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

// The rows of a column that has no gaps.
struct Run {
  Index first;
  Index operator()(Index j) const { return first + j; }
};

// Calls visit(column, row_of), where row_of(j) is the row of the column's value j.
class Columns {
 public:
  Columns(Context& context, const Csr<double>& columns) : context_(context), columns_(columns) {}

  double with(Index feature, const auto& visit) {
    const SparseRow<double> column = columns_.row(feature);
    if ((unpolled_ += column.size + 16) > 100'000) {
      context_.poll();
      unpolled_ = 0;
    }
    if (column.size > 0 && column.columns[column.size - 1] - column.columns[0] == column.size - 1) {
      return visit(column, Run{column.columns[0]});
    }
    return visit(column, [rows = column.columns](Index j) { return Index{rows[j]}; });
  }

 private:
  Context& context_;
  const Csr<double>& columns_;
  Index unpolled_ = 0;
};

// With one score, the intercept follows every move to its own minimum. That centres the columns
// without filling them in, and spares the sweeps in which common ones trade weight with it.
L1Summary descend_one_score(Context& context, const QuadraticModel& model,
                            std::span<const Index> order, const L1Options& options, double* coef) {
  const Index last = model.columns.rows - 1;
  const double *weights = model.weights.data(), *gradient = model.gradient.data;
  const double stiffness =
      model.l2[last] + sum_of(model.columns.cols, [=](Index i) { return weights[i]; });
  std::vector<Index> others(order.begin(), order.end());
  const bool follows = stiffness > 0 && model.l1[last] == 0 && std::erase(others, last) > 0;
  const double give = follows ? 1 / stiffness : 0;
  const double first_slope = follows ? gradient[last] + model.l2[last] * coef[last] : 0;
  double level = -first_slope * give;  // How far the intercept has moved.
  // The weights times the change in the scores, but for the intercept's.
  Buffer<double> memory(model.columns.cols, 0.0);
  double* pulls = memory.data();
  const auto& kernels = simd::kernels<DescentKernels>();
  Columns columns(context, model.columns);

  const auto move = [&](Coordinate& c, const SparseRow<double> column, const auto row_of) {
    const double *x = column.values, old = coef[c.feature], l2 = model.l2[c.feature];
    if (c.curvature < 0) {
      const double squares =
          sum_of(column.size, [=](Index j) { return x[j] * x[j] * weights[row_of(j)]; });
      c.overlap = sum_of(column.size, [=](Index j) { return x[j] * weights[row_of(j)]; });
      c.curvature = l2 + std::max(squares - c.overlap * give * c.overlap, kLeastSpread * squares);
    }
    constexpr bool kRun = std::is_same_v<decltype(row_of), const Run>;
    const double pull = kRun
                            ? kernels.dot(x, pulls + row_of(0), column.size)
                            : sum_of(column.size, [=](Index j) { return x[j] * pulls[row_of(j)]; });
    const double slope = gradient[c.feature] + l2 * old + c.overlap * level + pull;
    const double decrease =
        minimise_along(coef[c.feature], slope, c.curvature, model.l1[c.feature]);
    const double step = coef[c.feature] - old;
    if (step == 0) return 0.0;
    level -= step * c.overlap * give;
    if constexpr (kRun) {
      kernels.add(step, x, weights + row_of(0), pulls + row_of(0), column.size);
    } else {
      for (Index j = 0; j < column.size; ++j) pulls[row_of(j)] += step * x[j] * weights[row_of(j)];
    }
    return decrease;
  };
  L1Summary summary = sweep_until_slow(others, options, {coef, last + 1, 1}, [&](Coordinate& c) {
    return columns.with(c.feature,
                        [&](auto column, auto row_of) { return move(c, column, row_of); });
  });
  coef[last] += level;
  summary.decrease += first_slope * give * first_slope / 2;
  return summary;
}

L1Summary descend_softmax(Context& context, const QuadraticModel& model,
                          std::span<const Index> order, const L1Options& options,
                          Matrix<double> coef) {
  const Index n_rows = model.columns.cols;
  // The design times (coef - start) for each class, then their mean under softmax.
  Buffer<double> memory((coef.cols + 1) * n_rows, 0.0);
  Columns columns(context, model.columns);

  const auto move = [&](Coordinate& c, const SparseRow<double> column, const auto row_of) {
    const double *x = column.values, *weights = model.weights.data();
    const double* chances = model.probabilities.row(c.score);
    double *scores = memory.data() + c.score * n_rows, *means = memory.data() + coef.cols * n_rows;
    double& value = coef(c.feature, c.score);
    const double old = value, l2 = model.l2[c.feature];
    if (c.curvature < 0) {
      c.curvature = l2 + sum_of(column.size, [=](Index j) {
                      const Index i = row_of(j);
                      return x[j] * x[j] * weights[i] * (chances[i] * (1 - chances[i]));
                    });
    }
    const double slope =
        model.gradient(c.feature, c.score) + l2 * old + sum_of(column.size, [=](Index j) {
          const Index i = row_of(j);
          return x[j] * weights[i] * (chances[i] * (scores[i] - means[i]));
        });
    const double decrease = minimise_along(value, slope, c.curvature, model.l1[c.feature]);
    const double step = value - old;
    if (step == 0) return 0.0;
    for (Index j = 0; j < column.size; ++j) {
      const Index i = row_of(j);
      scores[i] += step * x[j];
      means[i] += step * x[j] * chances[i];
    }
    return decrease;
  };
  return sweep_until_slow(order, options, coef, [&](Coordinate& c) {
    return columns.with(c.feature,
                        [&](auto column, auto row_of) { return move(c, column, row_of); });
  });
}

}  // namespace

L1Summary descend_l1(Context& context, const QuadraticModel& model, std::span<const Index> order,
                     const L1Options& options, Matrix<double> coef) {
  if (model.probabilities.data) return descend_softmax(context, model, order, options, coef);
  require(coef.cols == 1, "Several scores need probabilities.");
  return descend_one_score(context, model, order, options, coef.data);
}

L1Summary descend_quadratic(Context& context, Matrix<const double> hessian,
                            std::span<double> gradient, std::span<const double> l1,
                            std::span<const Index> order, const L1Options& options,
                            std::span<double> coef) {
  const auto add = simd::kernels<DescentKernels>().add;
  Index visits = 0;
  return sweep_until_slow(order, options, {coef.data(), hessian.rows, 1}, [&](Coordinate& c) {
    if (++visits % 256 == 0) context.poll();
    const Index j = c.feature;
    const double old = coef[j], *row = hessian.row(j);
    const double decrease = minimise_along(coef[j], gradient[j], row[j], l1[j]);
    if (coef[j] != old) add(coef[j] - old, row, nullptr, gradient.data(), hessian.cols);
    return decrease;
  });
}

}  // namespace nearplane
