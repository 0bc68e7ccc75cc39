// The blocks of linear/softmax.hpp.
#pragma once

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

struct SoftmaxKernels {
  void (*probabilities)(Matrix<const double> scores, bool logarithm, Matrix<double> result);
  // For rows of features only. Adds means * result, before its rows are centred, to `sums`.
  void (*precondition)(Matrix<const double> residual, const double* intercepts, const double* means,
                       const double* inverse, double* result, double* sums);
};

}  // namespace nearplane
