// The inner loops of linear/l1_descent.hpp, for values that lie in one run.
#pragma once

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

struct DescentKernels {
  double (*dot)(const double* x, const double* y, Index size);
  // Adds factor * x * weights to `sums`; null weights are ones.
  void (*add)(double factor, const double* x, const double* weights, double* sums, Index size);
};

}  // namespace nearplane
