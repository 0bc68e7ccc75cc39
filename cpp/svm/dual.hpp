// One dual problem, solved in float as far as that is safe and then checked in double.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "svm/descent.hpp"
#include "svm/expansion.hpp"
#include "svm/variables.hpp"

namespace nearplane::svm {

// See variables.hpp. A row whose bounds are both zero is held out: it is only predicted.
struct Dual {
  Ids rows;
  std::span<const double> target;
  std::span<const double> lower;
  std::span<const double> upper;
  std::span<const double> start;  // Feasible at the first scale; empty for zeros.
  double epsilon;
  Index max_iter;
};

struct SolverOptions {
  double tol;  // The largest gap accepted.
  Index cache_bytes;
  bool shrinking;
};

// The kernel on the training rows, shared by all problems.
struct TrainingKernel {
  const Points<double>* exact;
  const Points<float>* single;  // May be null.
  std::vector<double> diagonal;
  std::vector<double> magnitudes;  // Vectors::magnitude of `single`.
};

struct DualSummary {
  double intercept;
  double gap;
  Index n_iter;
};

// Problems this small are solved sooner in double than they could be checked.
inline constexpr Index kLargestExactDual = 200;
// The progress that a problem reports for each scale.
inline constexpr Index kProgressSteps = 100;

// Solves one problem after another on one thread, keeping its memory.
class DualSolver {
 public:
  DualSolver(Context& context, const TrainingKernel& kernel, const SolverOptions& options);

  void begin(const Dual& dual);
  // Solves with the bounds multiplied by `scale`, starting from the solution at the previous
  // scale, which may not be larger. `fitted` receives K coef.
  DualSummary solve(double scale, std::span<double> coef, std::span<double> fitted);

 private:
  void set_scale(double scale);
  bool single_is_safe() const;
  bool descend_in_single(DescentLimits& limits);
  double correct_extremes();
  template <class T>
  void recompute_residuals(const Points<T>& points);
  Expansion expansion() const;
  double intercept(const Extremes& worst) const;
  void write(bool in_single, std::span<double> coef, std::span<double> fitted);

  enum class Residuals { unknown, rounded, exact };

  Context& context_;
  const TrainingKernel& kernel_;
  SolverOptions options_;
  CacheMemory memory_;
  Descent<double> exact_descent_;
  std::optional<Descent<float>> single_descent_;

  Dual dual_{};
  std::vector<Index> trained_, held_out_;  // Positions in the dual.
  Variables variables_{{}, 0};
  std::vector<double> target_;
  Residuals residuals_ = Residuals::unknown;
  double scale_ = 0;
};

}  // namespace nearplane::svm
