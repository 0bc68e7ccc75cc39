#include "linear/finite_newton.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/buffer.hpp"
#include "linear/gram.hpp"
#include "linear/l1_descent.hpp"
#include "linear/loss_pass.hpp"
#include "simd/finite_newton_kernels.hpp"

namespace nearplane {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A line search ends when this share of the slope is left.
constexpr double kSlopeLeft = 0.01;
constexpr Index kMaxTrials = 30;
// The L1 gap is linear in the error of the gradient, so descent must go to its last digits.
constexpr L1Options kSweeps{.least_gain = 1e-12, .max_sweeps = 100};

class RowList {
 public:
  explicit RowList(Index capacity) : rows_(capacity + 1) {}

  void clear() { size_ = 0; }
  // Without a branch, which could not be predicted.
  void push_if(bool wanted, Index row) {
    rows_[size_] = row;
    size_ += wanted;
  }
  Index size() const { return size_; }
  std::span<const Index> rows() const { return {rows_.data(), std::size_t(size_)}; }

 private:
  Buffer<Index> rows_;
  Index size_ = 0;
};

template <class T>
class Newton {
 public:
  Newton(Context& context, Matrix<const T> X, std::span<const double> shift,
         const HingeProblem& problem, Index index, double* coef)
      : context_(context),
        X_(X),
        shift_(shift),
        intercept_(problem.fit_intercept),
        l1_(problem.l1),
        coef_(coef) {
    std::copy_n(problem.costs.row(problem.costs.rows > 1 ? index : 0), X.rows, costs_.data());
    for (Index i = 0; i < X.rows; ++i) {
      signs_[i] = 2 * (problem.labels[i] == problem.positives[index]) - 1;
    }
  }

  NewtonSummary solve(const NewtonOptions& options) {
    if (std::any_of(coef_, coef_ + width_, [](double c) { return c != 0; })) find_moves(coef_);
    double gap = move_by(1);
    Index steps = 0;
    while (steps < options.max_steps) {
      ++steps;
      update_hessian();
      if (!(l1_ ? find_sparse_step() : find_step())) break;
      find_moves(step_.data());
      const double length = search_line(), before = gap;
      for (Index j = 0; j < width_; ++j) coef_[j] += length * step_[j];
      gap = move_by(length);
      const bool only_rounding_left = n_crossed() == 0 && gap > before / 2;
      if (!(gap > options.tol) || only_rounding_left) break;
    }
    return {steps, gap};
  }

 private:
  Index n_crossed() const { return entered_.size() + left_.size(); }

  void find_moves(const double* step) {
    const Pass pass{.link = Link::only_score, .written = moves_.data()};
    run_pass(context_, X_, shift_, pass, X_.rows, {step, width_, 1}, {});
    for (Index i = 0; i < X_.rows; ++i) moves_[i] *= signs_[i];
  }

  // Brings the rows and the gradient up to date with `coef_`, and returns the relative gap.
  double move_by(double length) {
    for (RowList* list : {&inside_, &entered_, &left_}) list->clear();
    for (Index i = 0; i < X_.rows; ++i) {
      const bool inside = ((slacks_[i] -= length * moves_[i]) > 0) & (costs_[i] > 0);
      inside_.push_if(inside, i);
      entered_.push_if(inside > was_inside_[i], i);
      left_.push_if(inside < was_inside_[i], i);
      was_inside_[i] = inside;
    }
    double loss = 0;
    for (const Index i : inside_.rows()) {
      pulls_[i] = 2 * costs_[i] * slacks_[i] * signs_[i];
      loss += costs_[i] * slacks_[i] * slacks_[i];
    }
    const Pass pass{.link = Link::only_sum, .rows = inside_.rows().data(), .given = pulls_.data()};
    run_pass(context_, X_, shift_, pass, inside_.size(), {}, {descent_.data(), width_, 1});
    if (!intercept_) descent_[X_.cols] = 0;
    double value = loss, gap = 0;
    if (l1_) {
      // The dual point is the rows' pulls, shrunk until the penalty can balance them.
      double largest = 1;
      for (Index j = 0; j < X_.cols; ++j) largest = std::max(largest, std::abs(descent_[j]));
      gap = loss * (1 - 1 / largest) * (1 - 1 / largest);
      for (Index j = 0; j < X_.cols; ++j) {
        value += std::abs(coef_[j]);
        gap += std::abs(coef_[j]) - coef_[j] * descent_[j] / largest;
      }
    } else {
      for (Index j = 0; j < X_.cols; ++j) {
        descent_[j] -= coef_[j];
        value += coef_[j] * coef_[j] / 2;
        gap += descent_[j] * descent_[j] / 2;
      }
    }
    return std::isfinite(value) ? (gap + std::abs(descent_[X_.cols])) / value : kInfinity;
  }

  // Cancellation here can spoil a step but not the gap, which comes from the rows themselves.
  void update_hessian() {
    if (n_crossed() >= inside_.size()) {
      std::ranges::fill(hessian_, 0.0);
      return add_to_hessian(inside_, 2);
    }
    add_to_hessian(entered_, 2);
    add_to_hessian(left_, -2);
  }

  void add_to_hessian(const RowList& list, double factor) {
    if (list.size() == 0) return;
    const DenseView view{
        reinterpret_cast<const char*>(X_.data), sizeof(T), X_.rows, X_.cols, X_.cols, 1};
    const GramOptions options{{}, {costs_.data(), std::size_t(X_.rows)}, list.rows(), shift_};
    gram(context_, view, options, {{scratch_.data(), width_, width_}, {}});
    for (Index i = 0; i < hessian_.size(); ++i) hessian_[i] += factor * scratch_[i];
  }

  bool find_step() {
    const Matrix<double> system{scratch_.data(), width_ - !intercept_, stride_};
    for (Index j = 0; j < system.rows; ++j) {
      double* end = std::copy_n(&hessian_[j * width_], width_, system.row(j));
      std::fill(end, system.row(j + 1), 0.0);
      // With no row inside the margin, the intercept has neither slope nor curvature.
      system(j, j) += j < X_.cols || inside_.size() == 0;
    }
    std::ranges::copy(descent_, step_.begin());
    return kernels_.solve(system, step_.data());
  }

  bool find_sparse_step() {
    std::vector<double> gradient(width_), strengths(width_, 1.0), reached(coef_, coef_ + width_);
    std::vector<Index> order(width_ - !intercept_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::transform(descent_, gradient.begin(), std::negate());
    strengths.back() = 0;
    const L1Summary summary = descend_quadratic(context_, {hessian_.data(), width_, width_},
                                                gradient, strengths, order, kSweeps, reached);
    for (Index j = 0; j < width_; ++j) step_[j] = reached[j] - coef_[j];
    return summary.decrease > 0;
  }

  // Those of the penalty, on arriving at `length` along the step.
  Derivatives penalty_at(double length) const {
    Derivatives sum{0, 0};
    for (Index j = 0; j < X_.cols; ++j) {
      const double value = coef_[j] + length * step_[j];
      sum.slope += step_[j] * (l1_ ? std::copysign(1.0, value ? value : -step_[j]) : value);
      sum.curvature += l1_ ? 0 : step_[j] * step_[j];
    }
    return sum;
  }

  // Newton's method on the slope, which is piecewise linear, kept within a bracket.
  double search_line() const {
    double decrement = step_[X_.cols] * descent_[X_.cols];
    for (Index j = 0; j < X_.cols; ++j) {
      decrement += step_[j] * descent_[j];
      if (l1_) decrement += std::abs(coef_[j]) - std::abs(coef_[j] + step_[j]);
    }
    const HingeLine line{costs_.data(), slacks_.data(), moves_.data(), X_.rows};
    double length = 1, low = 0, high = kInfinity;
    for (Index trial = 0; trial < kMaxTrials; ++trial) {
      const Derivatives loss = kernels_.derivatives(line, length), penalty = penalty_at(length);
      const double slope = loss.slope + penalty.slope;
      // Going further would take off zero the weights that an L1 step puts there.
      if (std::abs(slope) <= kSlopeLeft * decrement || (l1_ && slope < 0 && length == 1))
        return length;
      (slope < 0 ? low : high) = length;
      const double next = length - slope / (loss.curvature + penalty.curvature);
      length = low < next && next < high ? next : std::min((low + high) / 2, 2 * length);
    }
    return low;
  }

  Context& context_;
  const FiniteNewtonKernels& kernels_ = simd::kernels<FiniteNewtonKernels>();
  Matrix<const T> X_;
  std::span<const double> shift_;
  bool intercept_, l1_;
  double* coef_;
  Index width_ = X_.cols + 1, stride_ = round_up(width_, kNewtonPadding);
  Index height_ = round_up(X_.rows, kNewtonPadding);
  Buffer<double> costs_{height_, 0.0}, slacks_{height_, 1.0}, moves_{height_, 0.0};
  Buffer<double> signs_{X_.rows}, pulls_{X_.rows};
  Buffer<bool> was_inside_{X_.rows, false};
  RowList inside_{X_.rows}, entered_{X_.rows}, left_{X_.rows};
  Buffer<double> descent_{width_}, step_{width_};
  Buffer<double> hessian_{width_ * width_}, scratch_{width_ * stride_};
};

}  // namespace

template <class T>
void finite_newton(Context& context, Matrix<const T> X, std::span<const double> shift,
                   const HingeProblem& problem, const NewtonOptions& options, Matrix<double> coef,
                   std::span<NewtonSummary> summaries) {
  context.parallel_for(coef.rows, [&](Index index, int) {
    summaries[index] = Newton<T>(context, X, shift, problem, index, coef.row(index)).solve(options);
  });
}

template void finite_newton(Context&, Matrix<const float>, std::span<const double>,
                            const HingeProblem&, const NewtonOptions&, Matrix<double>,
                            std::span<NewtonSummary>);
template void finite_newton(Context&, Matrix<const double>, std::span<const double>,
                            const HingeProblem&, const NewtonOptions&, Matrix<double>,
                            std::span<NewtonSummary>);

}  // namespace nearplane
