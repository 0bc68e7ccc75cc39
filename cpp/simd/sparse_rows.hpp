// A sparse row against coefficients that have `width` scores, a multiple of the lanes, for each
// feature. Compiled for each instruction set.
#pragma once

#include "linear/sparse_row.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {

// Covers [0, size) by calling body<n>(offset), with n as large as possible, up to kMost.
template <Index kMost, class Body>
[[gnu::always_inline]] inline void in_chunks(Index size, const Body& body, Index offset = 0) {
  for (; offset + kMost <= size; offset += kMost) body.template operator()<kMost>(offset);
  if constexpr (kMost > 1) in_chunks<kMost - 1>(size, body, offset);
}

template <bool kSquared = false, class T>
inline void add_scores(SparseRow<T> row, const double* coef, Index width, double* scores) {
  constexpr Index kStep = kLanes<double>;
  in_chunks<3>(width / kStep, [&]<Index kVectors>(Index first) {
    Batch<double> sums[kVectors];
    for (Index v = 0; v < kVectors; ++v) sums[v] = load(scores + (first + v) * kStep);
    for (Index j = 0; j < row.size; ++j) {
      const Batch<double> x(power<kSquared>(row.values[j]));
      const double* from = coef + row.columns[j] * width + first * kStep;
      for (Index v = 0; v < kVectors; ++v) sums[v] = xsimd::fma(x, load(from + v * kStep), sums[v]);
    }
    for (Index v = 0; v < kVectors; ++v) sums[v].store_unaligned(scores + (first + v) * kStep);
  });
}

template <bool kSquared = false, class T>
inline void add_multiples(SparseRow<T> row, const double* factors, Index width, double* coef) {
  constexpr Index kStep = kLanes<double>;
  in_chunks<3>(width / kStep, [&]<Index kVectors>(Index first) {
    Batch<double> held[kVectors];
    for (Index v = 0; v < kVectors; ++v) held[v] = load(factors + (first + v) * kStep);
    for (Index j = 0; j < row.size; ++j) {
      const Batch<double> x(power<kSquared>(row.values[j]));
      double* to = coef + row.columns[j] * width + first * kStep;
      for (Index v = 0; v < kVectors; ++v) {
        xsimd::fma(x, held[v], load(to + v * kStep)).store_unaligned(to + v * kStep);
      }
    }
  });
}

}  // namespace nearplane::NEARPLANE_ISA
