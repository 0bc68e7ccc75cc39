// A sparse row against one vector of coefficients. These are always inlined, so code for any
// instruction set may use them.
#pragma once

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

// Fetches the start of a row that will be needed soon; the hardware follows on from there. A fixed
// count costs no mispredicted branch.
template <class T>
[[gnu::always_inline]] inline void prefetch(SparseRow<T> row) {
  for (Index j = 0; j < 32; j += 64 / sizeof(T)) __builtin_prefetch(row.values + j);
  for (Index j = 0; j < 32; j += 16) __builtin_prefetch(row.columns + j);
}

}  // namespace nearplane
