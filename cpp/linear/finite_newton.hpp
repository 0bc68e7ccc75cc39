// Newton's method for the squared hinge with an L2 penalty (Keerthi and DeCoste, JMLR 6, 2005).
//
// The objective is quadratic while the same rows stay inside the margin. So the method ends at the
// exact minimum, and the Hessian changes only by the rows that cross the margin. Under an L1
// penalty instead, each step comes from coordinate descent on that Hessian.
#pragma once

#include <cstdint>
#include <span>

#include "core/context.hpp"

namespace nearplane {

// The fields of HingeProblem in _backend/contract/loss.py.
struct HingeProblem {
  std::span<const std::int32_t> labels, positives;
  Matrix<const double> costs;
  bool fit_intercept, l1;
};

struct NewtonOptions {
  double tol;  // The gap to reach, relative to the objective.
  Index max_steps;
};

struct NewtonSummary {
  Index steps;
  double relative_gap;
};

// Solves one problem for each positive class, from its row of `coef` and in place.
template <class T>
void finite_newton(Context& context, Matrix<const T> X, std::span<const double> shift,
                   const HingeProblem& problem, const NewtonOptions& options, Matrix<double> coef,
                   std::span<NewtonSummary> summaries);

}  // namespace nearplane
