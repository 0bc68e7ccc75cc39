// A sparse row against one vector of coefficients. These are always inlined, so code for any
// instruction set may use them.
#pragma once

#include <algorithm>

#include "core/matrix.hpp"

namespace nearplane {

template <bool kSquared>
[[gnu::always_inline]] inline double power(double x) {
  return kSquared ? x * x : x;
}

template <bool kSquared = false, class T>
[[gnu::always_inline]] inline double dot(SparseRow<T> row, const double* coef) {
  double even = 0, odd = 0;
  Index j = 0;
  for (; j + 2 <= row.size; j += 2) {
    even += power<kSquared>(row.values[j]) * coef[row.columns[j]];
    odd += power<kSquared>(row.values[j + 1]) * coef[row.columns[j + 1]];
  }
  if (j < row.size) even += power<kSquared>(row.values[j]) * coef[row.columns[j]];
  return even + odd;
}

template <bool kSquared = false, class T>
[[gnu::always_inline]] inline void add(SparseRow<T> row, double factor, double* coef) {
  for (Index j = 0; j < row.size; ++j) {
    coef[row.columns[j]] += factor * power<kSquared>(row.values[j]);
  }
}

// Values beyond which a matrix is unlikely to stay in the cache; below it, prefetching only costs.
inline constexpr Index kCachedValues = 1 << 20;

// Fetches the start of a row that will be needed soon; the hardware follows on from there.
template <class T>
[[gnu::always_inline]] inline void prefetch(const Csr<T>& X, Index i) {
  if (X.size() < kCachedValues) return;
  const SparseRow<T> row = X.row(i);
  for (Index j = 0; j < std::min(row.size, Index{64}); j += 8) {
    __builtin_prefetch(row.values + j);
    __builtin_prefetch(row.columns + j);
  }
}

}  // namespace nearplane
