#include "simd/array_kernels.hpp"

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

// x - x is +0 for a finite x and NaN otherwise, so any bit set in the union marks a fault.
template <class T>
bool all_finite(const T* values, Index size) {
  Batch<T> faults(0);
  Index i = 0;
  for (; i + kLanes<T> <= size; i += kLanes<T>) {
    const auto x = load(values + i);
    faults |= x - x;
  }
  const auto tail = load_first(values + i, size - i);
  return xsimd::all((faults | (tail - tail)) == T{0});
}

// The compiler vectorises these two reductions.
template <class T>
bool all_below(const T* indices, Index size, Index limit) {
  T lowest = 0, highest = -1;
  for (Index i = 0; i < size; ++i) {
    lowest = indices[i] < lowest ? indices[i] : lowest;
    highest = indices[i] > highest ? indices[i] : highest;
  }
  return lowest == 0 && highest < limit;
}

template <class T>
bool never_decreasing(const T* indices, Index size) {
  T drops = 0;
  for (Index i = 1; i < size; ++i) drops |= indices[i] < indices[i - 1];
  return drops == 0;
}

template <class T>
constexpr ArrayKernels<T> kArrayKernels{.all_finite = all_finite<T>};
template <class T>
constexpr IndexKernels<T> kIndexKernels{.all_below = all_below<T>,
                                        .never_decreasing = never_decreasing<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kArrayKernels<float>)
NEARPLANE_EXPORT_KERNELS(kArrayKernels<double>)
NEARPLANE_EXPORT_KERNELS(kIndexKernels<std::int32_t>)
NEARPLANE_EXPORT_KERNELS(kIndexKernels<std::int64_t>)
