#include "linear/logistic_dual.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/buffer.hpp"
#include "linear/shuffle.hpp"
#include "linear/sparse_row.hpp"
#include "simd/logistic_dual_kernels.hpp"

namespace nearplane {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
class Ascent {
  // All that a visit needs lies together, so that a shuffled sweep waits only for the row itself.
  struct Visit {
    SparseRow<T> row;
    Index label;
    double cost, squared_norm;
    double* beliefs;
    double gap;
  };

 public:
  Ascent(Context& context, const Csr<T>& X, const LogisticProblem& problem, Index n_scores)
      : context_(context),
        X_(X),
        width_(n_scores == 1 ? 1 : round_up(n_scores, kernels_.lanes)),
        coef_((X.cols + 4) * width_, 0.0),
        beliefs_(X.rows * width_, 0.0) {
    double* rest = coef_.data() + X.cols * width_;
    dual_ = {n_scores,         width_, coef_.data(), rest, rest + width_, problem.intercept_step,
             rest + 2 * width_};
    std::fill(rest + n_scores, rest + width_, -kInfinity);
    rows_.reserve(X.rows);
    for (Index i = 0; i < X.rows; ++i) {
      if (problem.costs[i] == 0) continue;
      double* beliefs = &beliefs_[i * width_];
      rows_.push_back(
          {X.row(i), problem.labels[i], problem.costs[i], problem.squared_norms[i], beliefs, 0});
      if (n_scores > 1) beliefs[problem.labels[i]] = 1;
    }
  }

  DualSummary solve(const DualOptions& options) {
    DualSummary summary{0, kInfinity};
    while (summary.epochs < options.max_epochs && summary.relative_gap > options.tol) {
      ++summary.epochs;
      const RowOutcome found = sweep(rows_, true);
      revisit(found.gap);
      // What a sweep finds is out of date by its end, so the gap is confirmed by one that rests.
      if (relative_gap(found) < 5 * options.tol) {
        summary.relative_gap = relative_gap(sweep(rows_, false));
      }
    }
    return summary;
  }

  void write(Matrix<double> coef) const {
    for (Index j = 0; j < coef.rows; ++j) std::copy_n(&coef_[j * width_], coef.cols, coef.row(j));
  }

 private:
  RowOutcome sweep(std::span<Visit> rows, bool moving) {
    if (moving) shuffle_(rows);
    for (Index k = 0; k < dual_.n_scores && moving; ++k) {
      dual_.intercepts[k] += dual_.intercept_step * dual_.balance[k];
    }
    RowOutcome total{0, 0};
    for (Index at = 0; at < std::ssize(rows); ++at) {
      if (at % 64 == 0) context_.poll();
      const Visit& later = rows[std::min(at + 2, std::ssize(rows) - 1)];
      prefetch(later.row);
      __builtin_prefetch(later.beliefs);
      Visit& v = rows[at];
      const double norm = moving ? v.squared_norm : kInfinity;
      const RowOutcome outcome = kernels_.visit(dual_, v.row, v.label, v.cost, norm, v.beliefs);
      total.gap += v.gap = v.cost * outcome.gap;
      total.loss += v.cost * outcome.loss;
    }
    return total;
  }

  // Spends up to another epoch on the rows that hold most of the gap, if they are few.
  void revisit(double gap) {
    const double least = gap / 4 / rows_.size();
    std::size_t n_hard = 0;  // Not std::partition, whose order differs between libraries.
    for (Visit& v : rows_) {
      if (v.gap > least) std::swap(v, rows_[n_hard++]);
    }
    const auto hard = std::span(rows_).first(n_hard);
    const Index repeats = std::min<Index>(rows_.size() / (hard.size() + 1), 20);
    for (Index round = 1; round < repeats; ++round) sweep(hard, true);
  }

  double relative_gap(RowOutcome found) const {
    double penalty = 0, imbalance = 0;
    for (Index j = 0; j < X_.cols * width_; ++j) penalty += coef_[j] * coef_[j] / 2;
    for (Index k = 0; k < dual_.n_scores; ++k) imbalance += std::abs(dual_.balance[k]);
    // By now the intercept is within far less than a tenth of its optimum.
    return (found.gap + (dual_.intercept_step > 0) * imbalance / 10) / (found.loss + penalty);
  }

  const LogisticDualKernels<T>& kernels_ = simd::kernels<LogisticDualKernels<T>>();
  Context& context_;
  const Csr<T>& X_;
  Index width_;
  Buffer<double> coef_, beliefs_;
  std::vector<Visit> rows_;
  LogisticDual dual_;
  Shuffle shuffle_;
};

}  // namespace

template <class T>
DualSummary ascend_logistic(Context& context, const Csr<T>& X, const LogisticProblem& problem,
                            const DualOptions& options, Matrix<double> coef) {
  Ascent<T> ascent(context, X, problem, coef.cols);
  const DualSummary summary = ascent.solve(options);
  ascent.write(coef);
  return summary;
}

template DualSummary ascend_logistic(Context&, const Csr<float>&, const LogisticProblem&,
                                     const DualOptions&, Matrix<double>);
template DualSummary ascend_logistic(Context&, const Csr<double>&, const LogisticProblem&,
                                     const DualOptions&, Matrix<double>);

}  // namespace nearplane
