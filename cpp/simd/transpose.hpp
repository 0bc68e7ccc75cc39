// Transposing a square of vectors in registers. Compiled for each instruction set.
#pragma once

#include <array>

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {

#if defined(__AVX512F__)

// The lanes of the lower or the upper halves of two vectors, in turn.
template <int kHalf, class T>
[[gnu::always_inline]] inline Batch<T> interleave(Batch<T> a, Batch<T> b) {
  static constexpr auto kOrder = [] {
    std::array<xsimd::as_integer_t<T>, kLanes<T>> order{};
    for (int i = 0; i < kLanes<T>; ++i)
      order[i] = kHalf * kLanes<T> / 2 + i / 2 + i % 2 * kLanes<T>;
    return order;
  }();
  if constexpr (sizeof(T) == 4)
    return _mm512_permutex2var_ps(a, load(kOrder.data()), b);
  else
    return _mm512_permutex2var_pd(a, load(kOrder.data()), b);
}

// At this width xsimd's goes through memory. log2(lanes) perfect shuffles do not.
template <class T>
[[gnu::always_inline]] inline void transpose(Batch<T> (&square)[kLanes<T>]) {
#pragma GCC unroll 4
  for (int round = 1; round < kLanes<T>; round *= 2) {
    const auto before = std::to_array(square);
#pragma GCC unroll 8
    for (Index i = 0; i < kLanes<T> / 2; ++i) {
      square[2 * i] = interleave<0>(before[i], before[i + kLanes<T> / 2]);
      square[2 * i + 1] = interleave<1>(before[i], before[i + kLanes<T> / 2]);
    }
  }
}

#else

template <class T>
[[gnu::always_inline]] inline void transpose(Batch<T> (&square)[kLanes<T>]) {
  xsimd::transpose(square, square + kLanes<T>);
}

#endif

}  // namespace nearplane::NEARPLANE_ISA
