// Dual coordinate descent for linear SVMs (Hsieh, Chang, Lin, Keerthi and Sundararajan, ICML 2008).
//
// An unpenalised intercept adds the constraint signs . alpha = 0, which no single coordinate can
// keep. It is met by the method of multipliers: the intercept is penalised only for its distance
// from where it stood when the epoch began.
#pragma once

#include <cstdint>
#include <span>

#include "core/context.hpp"

namespace nearplane {

// The fields of DualProblem in _backend/contract/loss.py.
struct DualProblem {
  std::span<const std::int32_t> labels, positives;
  Matrix<const double> costs;
  std::span<const double> squared_norms;
  bool squared;
  double intercept_step;
};

struct DualOptions {
  double tol;  // The duality gap to reach, relative to the objective.
  Index max_epochs;
};

struct DualSummary {
  Index epochs;
  double relative_gap;
};

// Solves one problem for each positive class. Each row of `coef` gets weights, then the intercept.
template <class Rows>
void descend_dual(Context& context, const Rows& X, std::span<const double> shift,
                  const DualProblem& problem, const DualOptions& options, Matrix<double> coef,
                  std::span<DualSummary> summaries);

}  // namespace nearplane
