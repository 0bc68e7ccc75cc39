// Blocks of kernel values, and weighted sums of them.
#pragma once

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"
#include "svm/kernel.hpp"

namespace nearplane::svm {

// Rows of kernel values have room for a multiple of this many, which covers any panel.
inline constexpr Index kPadding = 64;
// The most rows that `add_rows` takes, and a multiple of the rows in a register tile.
inline constexpr Index kTileRows = 24;

// A value's bits depend on its two points alone, never on the block that it is computed in.
template <class T>
struct ValueKernels {
  using Block = void (*)(Matrix<const T> points, std::span<const Index> rows, const T* panels,
                         Index width, T* out, Index stride);

  // Stores the chosen points in panels: a few dozen points side by side, feature after feature.
  void (*pack)(Matrix<const T> points, std::span<const Index> chosen, T* panels);
  // out[r * stride + c] for points[rows[r]] and packed point c < width.
  Block products;
  Block squared_distances;
  // The same bits as `products`, from the points' nonzero entries alone.
  void (*sparse_products)(const Csr<T>& points, std::span<const Index> rows, const T* panels,
                          Index width, T* out, Index stride);
  // Applies the kernel's outer function to scale * values[c] + (row_term + column_terms[c]).
  void (*apply)(const Kernel& kernel, T scale, T row_term, const T* column_terms, T* values,
                Index width);
  // sums[c] += the sum over r < count of weights[r] * values[r * stride + c], formed in T.
  void (*add_rows)(const T* values, Index stride, const double* weights, Index count, Index width,
                   double* sums);
  // sums[c] += weight * values[c], formed in double.
  void (*add_row)(const T* values, double weight, Index width, double* sums);
};

// These read points where they lie, row by row.
struct PointKernels {
  // out = (point - centre) * scale; returns its squared norm.
  double (*to_single)(const double* point, const double* centre, double scale, Index size,
                      float* out);
  void (*products)(Matrix<const double> points, const double* query, double* out);
  void (*squared_distances)(Matrix<const double> points, const double* query, double* out);
};

}  // namespace nearplane::svm
