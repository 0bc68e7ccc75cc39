// Conjugate gradients for sparse least squares, in the form that keeps the residuals (Hestenes and
// Stiefel, Journal of Research of the National Bureau of Standards 49, 1952).
#pragma once

#include <span>

#include "linear/sliced_matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// The fields of CglsProblem in _backend/contract/linear.py.
struct CglsProblem {
  Matrix<const double> targets;
  std::span<const double> weights, mean, norms, scaling;
  double alpha;
};

struct CglsOptions {
  double tol;
  Index max_iter;
};

// A row or an entry for each target. `coef` holds the start.
struct CglsResult {
  Matrix<double> coef;
  std::span<Index> n_iter;
  std::span<bool> converged;
};

struct CglsKernels {
  void (*solve)(Context& context, const SlicedMatrix& X, const CglsProblem& problem,
                const CglsOptions& options, const CglsResult& result);
};

}  // namespace nearplane
