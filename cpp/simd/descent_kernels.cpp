#include "simd/descent_kernels.hpp"

#include <algorithm>

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

constexpr Index kWidth = kLanes<double>;

double dot(const double* x, const double* y, Index size) {
  Batch<double> sums[4] = {0.0, 0.0, 0.0, 0.0};
  Index i = 0;
  for (; i + 4 * kWidth <= size; i += 4 * kWidth) {
    for (Index v = 0; v < 4; ++v) {
      sums[v] = xsimd::fma(load(x + i + v * kWidth), load(y + i + v * kWidth), sums[v]);
    }
  }
  for (; i < size; i += kWidth) {
    const Index count = std::min(kWidth, size - i);
    sums[0] = xsimd::fma(load_first(x + i, count), load_first(y + i, count), sums[0]);
  }
  return xsimd::reduce_add((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// The compiler vectorises these.
void add(double factor, const double* x, const double* weights, double* __restrict sums,
         Index size) {
  if (weights) {
    for (Index i = 0; i < size; ++i) sums[i] += factor * x[i] * weights[i];
  } else {
    for (Index i = 0; i < size; ++i) sums[i] += factor * x[i];
  }
}

constexpr DescentKernels kDescentKernels{.dot = dot, .add = add};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kDescentKernels)
