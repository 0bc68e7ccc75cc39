#include "svm/dual.hpp"

#include <algorithm>
#include <cmath>

namespace nearplane::svm {
namespace {

// Below this gap, the optimum of the rounded kernel is no nearer to the true one.
constexpr double kFinestSingleTol = 1e-5;

// Counts the share of the way from the first gap to the tolerance, on a logarithmic scale.
class GapProgress {
 public:
  GapProgress(Context& context, double tol) : context_(context), tol_(tol) {}

  void report(double gap) {
    first_ = std::max(first_, gap);
    const double share = std::log(first_ / gap) / std::log(first_ / tol_);
    if (share > 0 && share < 1) reach(static_cast<Index>(share * kProgressSteps));
  }
  void reach(Index steps) {
    if (steps > steps_) context_.advance(steps - std::exchange(steps_, steps));
  }

 private:
  Context& context_;
  double tol_;
  double first_ = 0;
  Index steps_ = 0;
};

}  // namespace

DualSolver::DualSolver(Context& context, const TrainingKernel& kernel, const SolverOptions& options)
    : context_(context),
      kernel_(kernel),
      options_(options),
      memory_(options.cache_bytes),
      exact_descent_(context, *kernel.exact, memory_) {
  if (kernel.single) single_descent_.emplace(context, *kernel.single, memory_);
}

void DualSolver::begin(const Dual& dual) {
  dual_ = dual;
  exact_descent_.forget_rows();
  if (single_descent_) single_descent_->forget_rows();
  trained_.clear();
  held_out_.clear();
  std::vector<Index> rows;
  for (Index i = 0; i < std::ssize(dual.rows); ++i) {
    const bool trained = dual.lower[i] < dual.upper[i];
    (trained ? trained_ : held_out_).push_back(i);
    if (trained) rows.push_back(dual.rows[i]);
  }
  variables_ = Variables(std::move(rows), dual.epsilon);
  target_.resize(trained_.size());
  for (Index k = 0; k < variables_.size(); ++k) {
    target_[k] = variables_.residual(k) = dual.target[trained_[k]];
  }
  residuals_ = dual.start.empty() ? Residuals::exact : Residuals::unknown;
  scale_ = 0;
}

DualSummary DualSolver::solve(double scale, std::span<double> coef, std::span<double> fitted) {
  set_scale(scale);
  GapProgress progress(context_, options_.tol);
  DescentLimits limits{dual_.max_iter, options_.shrinking,
                       [&](double gap) { progress.report(gap); }};
  const bool in_single = single_is_safe() && descend_in_single(limits);
  if (!in_single) {
    if (residuals_ != Residuals::exact) recompute_residuals(*kernel_.exact);
    residuals_ = Residuals::exact;
    if (single_descent_) single_descent_->forget_rows();
    exact_descent_.run(variables_, options_.tol, limits);
  }
  write(in_single, coef, fitted);
  progress.reach(kProgressSteps);
  const Extremes worst = variables_.extremes();
  return {intercept(worst), std::max(worst.gap(), 0.0), dual_.max_iter - limits.steps_left};
}

// Multiplying the coefficients keeps those at a bound there, and needs no kernel value. That is
// the better start when the loss outweighs the norm, and the old solution is otherwise.
void DualSolver::set_scale(double scale) {
  double linear = 0, quadratic = 0;
  for (Index k = 0; k < variables_.size(); ++k) {
    const double coef = variables_[k].coef;
    linear += coef * target_[k] - dual_.epsilon * std::abs(coef);
    quadratic += coef * (target_[k] - variables_.residual(k));
  }
  const bool first = scale_ == 0;
  const double ratio = first ? 1 : scale / scale_;
  const bool grows = !first && 2 * linear > (ratio + 1) * quadratic;
  for (Index k = 0; k < variables_.size(); ++k) {
    const Index i = trained_[k];
    const Variable old = variables_[k];
    Variable next{old.coef, scale * dual_.lower[i], scale * dual_.upper[i],
                  kernel_.diagonal[dual_.rows[i]]};
    if (first && !dual_.start.empty()) next.coef = dual_.start[i];
    if (grows) {
      next.coef = old.coef == old.upper   ? next.upper
                  : old.coef == old.lower ? next.lower
                                          : ratio * old.coef;
      variables_.residual(k) = target_[k] - ratio * (target_[k] - variables_.residual(k));
    }
    next.coef = std::clamp(next.coef, next.lower, next.upper);
    variables_.set(k, next);
  }
  scale_ = scale;
}

// No one coefficient may turn float's rounding into a score error above about 1e-3.
bool DualSolver::single_is_safe() const {
  if (!kernel_.single || variables_.size() <= kLargestExactDual) return false;
  constexpr double kInRange = 1e12, kLargestEffect = 2e4;
  for (Index k = 0; k < variables_.size(); ++k) {
    const double bound = std::max(variables_[k].upper, -variables_[k].lower);
    const double magnitude = kernel_.magnitudes[variables_.rows()[k]];
    const double largest = std::max({bound, magnitude, std::abs(target_[k]), dual_.epsilon});
    if (!(largest < kInRange && bound * magnitude * magnitude < kLargestEffect)) return false;
  }
  return true;
}

// Returns whether the work is done. A check that fails narrowly has corrected the residuals that
// matter, so a few more steps in float usually settle it.
bool DualSolver::descend_in_single(DescentLimits& limits) {
  if (std::exchange(residuals_, Residuals::rounded) == Residuals::unknown) {
    recompute_residuals(*kernel_.single);
    // Steps in float would spoil a start that is already as good as float can tell.
    const double error = correct_extremes();
    if (error >= options_.tol / 2 && variables_.extremes().gap() < 100 * error) return false;
  }
  exact_descent_.forget_rows();
  for (int attempt = 0; attempt < 4; ++attempt) {
    single_descent_->run(variables_, std::max(options_.tol, kFinestSingleTol), limits);
    if (options_.tol < kFinestSingleTol) return false;
    const double error = correct_extremes();
    if (!(error < options_.tol / 2)) return false;
    if (variables_.extremes().gap() <= options_.tol || limits.steps_left == 0) return true;
  }
  return false;
}

// Recomputes in double the residuals that decide the gap: those of the extreme scores, and then
// all that are within several times the largest error found of being extreme. Returns that error.
double DualSolver::correct_extremes() {
  constexpr Index kEachWay = 16;
  constexpr double kSafety = 8;
  const Expansion f = expansion();
  const auto rising = [&](Index k) { return variables_.up_score(k); };
  const auto falling = [&](Index k) { return -variables_.down_score(k); };
  std::vector<Index> doubtful;
  append_largest(variables_.size(), kEachWay, -kInfinity, rising, doubtful);
  append_largest(variables_.size(), kEachWay, -kInfinity, falling, doubtful);
  sort_distinct(doubtful);

  std::vector<bool> corrected(variables_.size());
  double error = 0;
  while (!doubtful.empty() && error < options_.tol / 2) {
    const auto fitted = evaluate(context_, *kernel_.exact, f, variables_.rows_of(doubtful));
    for (std::size_t d = 0; d < doubtful.size(); ++d) {
      const Index k = doubtful[d];
      const double exact = target_[k] - fitted[d];
      error = std::max(error, std::abs(exact - std::exchange(variables_.residual(k), exact)));
      corrected[k] = true;
    }
    const Extremes worst = variables_.extremes();
    const double band = kSafety * error;
    doubtful.clear();
    for (Index k = 0; k < variables_.size(); ++k) {
      const bool close = rising(k) + band > worst.top || falling(k) + band > -worst.bottom;
      if (close && !corrected[k]) doubtful.push_back(k);
    }
  }
  return error;
}

template <class T>
void DualSolver::recompute_residuals(const Points<T>& points) {
  const auto fitted = evaluate(context_, points, expansion(), variables_.rows());
  for (Index k = 0; k < variables_.size(); ++k) variables_.residual(k) = target_[k] - fitted[k];
}

Expansion DualSolver::expansion() const {
  Expansion f;
  for (Index k = 0; k < variables_.size(); ++k) f.add(variables_.rows()[k], variables_[k].coef);
  return f;
}

// The free variables' scores all equal the intercept. Without any, an interval is optimal.
double DualSolver::intercept(const Extremes& worst) const {
  double sum = 0;
  Index count = 0;
  for (Index k = 0; k < variables_.size(); ++k) {
    if (!variables_[k].is_free()) continue;
    sum += variables_.up_score(k);
    ++count;
  }
  if (count > 0) return sum / count;
  if (worst.top == -kInfinity) return worst.bottom == kInfinity ? 0 : worst.bottom;
  return worst.bottom == kInfinity ? worst.top : worst.top / 2 + worst.bottom / 2;
}

void DualSolver::write(bool in_single, std::span<double> coef, std::span<double> fitted) {
  for (Index k = 0; k < variables_.size(); ++k) {
    coef[trained_[k]] = variables_[k].coef;
    fitted[trained_[k]] = target_[k] - variables_.residual(k);
  }
  if (held_out_.empty()) return;
  std::vector<Index> rows;
  for (const Index i : held_out_) rows.push_back(dual_.rows[i]);
  const auto values = in_single ? evaluate(context_, *kernel_.single, expansion(), rows)
                                : evaluate(context_, *kernel_.exact, expansion(), rows);
  for (std::size_t h = 0; h < held_out_.size(); ++h) {
    coef[held_out_[h]] = 0;
    fitted[held_out_[h]] = values[h];
  }
}

}  // namespace nearplane::svm
