// Passes over flat arrays.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

template <class T>
struct ArrayKernels {
  bool (*all_finite)(const T* values, Index size);
};

template <class T>
struct IndexKernels {
  // Whether every index is in [0, limit).
  bool (*all_below)(const T* indices, Index size, Index limit);
  bool (*never_decreasing)(const T* indices, Index size);
};

}  // namespace nearplane
