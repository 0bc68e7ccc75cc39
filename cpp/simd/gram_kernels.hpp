// Sums of outer products of dense rows, a panel of rows at a time.
#pragma once

#include <span>

#include "linear/dense_view.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// The rows of Z = [X - shift, 1, targets - shift], each with a weight.
struct GramTerms {
  Matrix<const double> targets;
  std::span<const double> weights;  // Empty: all ones.
  std::span<const Index> subset;    // The rows to sum; empty: all.
  const double* shift;              // One for each column of Z, padded to a whole group.

  Index row(Index position) const { return subset.empty() ? position : subset[position]; }
};

// Rows of sqrt(weights) Z. Columns are stored in groups of one cache line, each group running
// through all the rows, so that a product reads a few contiguous streams.
struct Panel {
  static constexpr Index kGroup = 8;
  static constexpr Index kMaxRows = 128;
  // One line more than a group needs keeps the groups in different cache sets.
  static constexpr Index kGroupStride = kGroup * (kMaxRows + 1);
  // Columns of the sums that stay in the first-level cache while the others go by.
  static constexpr Index kStrip = 3 * kGroup;

  double* data;
  Index rows;
  Index cols;

  static constexpr Index doubles_for(Index cols) { return ceil_div(cols, kGroup) * kGroupStride; }
  double* column(Index j) const { return data + j / kGroup * kGroupStride + j % kGroup; }
};

struct GramKernels {
  // Fills the panel with the rows from position `begin` on, and adds each target's squares.
  void (*pack)(const DenseView& X, const GramTerms& terms, Index begin, const Panel& panel,
               double* target_squares);
  // Adds the panel's products to columns [begin, end) of `sums`, on and below the diagonal,
  // while `next` is fetched. Both sides of `sums` are padded to a whole group.
  void (*add_products)(const Panel& panel, Index begin, Index end, const DenseView& next,
                       Matrix<double> sums);
};

}  // namespace nearplane
