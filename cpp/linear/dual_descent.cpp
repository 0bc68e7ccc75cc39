#include "linear/dual_descent.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "linear/shuffle.hpp"
#include "linear/sparse_row.hpp"
#include "simd/loss_kernels.hpp"

namespace nearplane {
namespace {

// On word counts, steps this much too long save a fifth of the visits; longer ones save no more.
constexpr double kOverRelaxation = 1.25;

template <class T>
struct DenseRow {
  const T* values;
  const double* shift;
  Index size;
};

template <class T>
DenseRow<T> row_of(const Matrix<const T>& X, Index i, const double* shift) {
  return {X.row(i), shift, X.cols};
}

template <class T>
SparseRow<T> row_of(const Csr<T>& X, Index i, const double*) {
  return X.row(i);
}

template <class T>
double dot(DenseRow<T> row, const double* coef) {
  return simd::kernels<RowKernels<T>>().dot(row.values, row.shift, coef, row.size);
}

template <class T>
void add(DenseRow<T> row, double factor, double* coef) {
  simd::kernels<RowKernels<T>>().add(row.values, row.shift, factor, coef, row.size);
}

template <class T>
void prefetch(DenseRow<T> row) {
  for (Index j = 0; j < std::min(row.size, Index{64}); j += 8) __builtin_prefetch(row.values + j);
}

template <class Rows>
class Descent {
  // All that a visit needs lies together, so that a shuffled sweep waits only for the row itself.
  struct Variable {
    decltype(row_of(std::declval<Rows>(), 0, nullptr)) row;
    double sign, cost, alpha;
    double ridge;  // What the squared hinge adds to the diagonal of the kernel.
    double inverse_curvature;
  };

 public:
  Descent(Context& context, const Rows& X, const double* shift, const DualProblem& problem,
          Index index, double* coef)
      : context_(context), X_(X), problem_(problem), coef_(coef) {
    std::fill_n(coef, X.cols + 1, 0.0);
    variables_.reserve(X.rows);
    for (Index i = 0; i < X.rows; ++i) {
      const bool positive = problem.labels[i] == problem.positives[index];
      const double cost = problem.costs(problem.costs.rows > 1 ? index : 0, i);
      const double ridge = problem.squared ? 0.5 / cost : 0;
      if (cost == 0) continue;
      const double curvature = problem.squared_norms[i] + problem.intercept_step + ridge;
      variables_.push_back(
          {row_of(X, i, shift), positive ? 1.0 : -1.0, cost, 0.0, ridge, 1 / curvature});
    }
    n_active_ = std::ssize(variables_);
  }

  // Epochs count rows visited, so that sweeps over the few that still matter are cheap.
  DualSummary solve(const DualOptions& options) {
    const double size = std::max<double>(variables_.size(), 1);
    double visits = 0, next_check = 4 * size, gap = std::numeric_limits<double>::infinity();
    double goal = 0.03;  // Early checks bring back the rows that were set aside too soon.
    while (visits < options.max_epochs * size) {
      visits += n_active_ + 1;
      const double estimate = sweep();
      if (!(estimate <= goal * objective_) && visits < next_check) continue;
      gap = check();
      if (!(gap > options.tol)) break;
      goal = std::max(std::min(gap, goal) / 30, 0.7 * options.tol);
      next_check = visits + 8 * size;
    }
    coef_[X_.cols] = intercept_;
    return {static_cast<Index>(std::ceil(visits / size)), gap};
  }

 private:
  double slack(const Variable& v) {
    if ((unpolled_ += v.row.size + 16) > 200'000) {
      context_.poll();
      unpolled_ = 0;
    }
    return 1 - v.sign * (dot(v.row, coef_) + intercept_);
  }

  // The row's share of the duality gap.
  double gap_of(const Variable& v, double slack) const {
    const double loss = std::max(slack, 0.0);
    if (!problem_.squared) return v.cost * loss - v.alpha * slack;
    return v.cost * loss * loss - v.alpha * (slack - v.alpha * v.ridge / 2);
  }

  // Whether the variable is on a bound and pressed against it by more than `threshold`.
  bool settled(const Variable& v, double slack, double threshold) const {
    return v.alpha == 0 ? slack < -threshold
                        : !problem_.squared && v.alpha == v.cost && slack > threshold;
  }

  // Visits the active rows in random order and returns their gap as it found it.
  double sweep() {
    shuffle_(std::span(variables_).first(n_active_));
    intercept_ += problem_.intercept_step * balance_;
    double gap = 0, squared_moves = 0;
    Index kept = 0, moves = 0;
    for (Index i = 0; i < n_active_; ++i) {
      prefetch(variables_[std::min(i + 2, n_active_ - 1)].row);
      Variable& v = variables_[i];
      const double found = slack(v);
      if (settled(v, found, threshold_)) continue;
      gap += gap_of(v, found);
      const double slope = found - v.ridge * v.alpha;
      double alpha = std::max(v.alpha + kOverRelaxation * slope * v.inverse_curvature, 0.0);
      if (!problem_.squared) alpha = std::min(alpha, v.cost);
      if (const double step = alpha - v.alpha; step != 0) {
        v.alpha = alpha;
        add(v.row, v.sign * step, coef_);
        balance_ += v.sign * step;
        intercept_ += problem_.intercept_step * v.sign * step;
        objective_ += step * (slope - step / (2 * v.inverse_curvature));
        squared_moves += slope * slope;
        ++moves;
      }
      std::swap(v, variables_[kept++]);
    }
    n_active_ = kept;
    threshold_ = 0.7 * std::sqrt(squared_moves / std::max(moves, Index{1}));
    return gap;
  }

  // Returns the relative gap over all rows, and makes those active that could move.
  double check() {
    double gap = 0, primal = 0;
    n_active_ = 0;
    for (Variable& v : variables_) {
      prefetch((&variables_.back() - &v > 2 ? (&v)[2] : v).row);
      const double found = slack(v), loss = std::max(found, 0.0);
      gap += gap_of(v, found);
      primal += v.cost * (problem_.squared ? loss * loss : loss);
      if (!settled(v, found, threshold_)) std::swap(v, variables_[n_active_++]);
    }
    for (Index j = 0; j < X_.cols; ++j) primal += coef_[j] * coef_[j] / 2;
    objective_ = primal;
    // That is the gap with the intercept held; moving it by a whole margin gains at most this.
    if (problem_.intercept_step > 0) gap += std::abs(balance_);
    return gap / primal;
  }

  Context& context_;
  const Rows& X_;
  const DualProblem& problem_;
  double* coef_;
  std::vector<Variable> variables_;  // The active ones first.
  Index n_active_ = 0, unpolled_ = 0;
  double intercept_ = 0, balance_ = 0, objective_ = 0;
  double threshold_ = std::numeric_limits<double>::infinity();
  Shuffle shuffle_;
};

}  // namespace

template <class Rows>
void descend_dual(Context& context, const Rows& X, std::span<const double> shift,
                  const DualProblem& problem, const DualOptions& options, Matrix<double> coef,
                  std::span<DualSummary> summaries) {
  context.parallel_for(coef.rows, [&](Index index, int) {
    Descent<Rows> descent(context, X, shift.data(), problem, index, coef.row(index));
    summaries[index] = descent.solve(options);
  });
}

#define NEARPLANE_INSTANTIATE(Rows)                                                              \
  template void descend_dual(Context&, const Rows&, std::span<const double>, const DualProblem&, \
                             const DualOptions&, Matrix<double>, std::span<DualSummary>);
NEARPLANE_INSTANTIATE(Matrix<const float>)
NEARPLANE_INSTANTIATE(Matrix<const double>)
NEARPLANE_INSTANTIATE(Csr<float>)
NEARPLANE_INSTANTIATE(Csr<double>)

}  // namespace nearplane
