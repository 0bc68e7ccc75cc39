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
  const double* shift;              // One for each column of Z, padded like a panel.

  Index row(Index position) const { return subset.empty() ? position : subset[position]; }
};

// Rows of sqrt(weights) Z, in groups of up to kPadding columns that the kernels choose.
struct Panel {
  // A whole number of any instruction set's tiles and vectors.
  static constexpr Index kPadding = 8;
  static constexpr Index kMaxRows = 128;
  // A little more room than a column needs keeps the columns in different cache sets.
  static constexpr Index kColumnDoubles = kMaxRows + 2;
  // The side of a block of sums that fits the second-level cache along with its columns.
  static constexpr Index kBlock = 12 * kPadding;

  double* data;
  Index rows;
  Index cols;

  static constexpr Index doubles_for(Index cols) {
    return round_up(cols, kPadding) * kColumnDoubles;
  }
};

// Rows [top, bottom) and columns [left, right) of the sums. It starts at multiples of kBlock.
struct SumsBlock {
  Index top, bottom, left, right;
};

struct GramKernels {
  // Fills the panel with the rows from position `begin` on, and adds each target's squares.
  void (*pack)(const DenseView& X, const GramTerms& terms, Index begin, const Panel& panel,
               double* target_squares);
  // Adds the panel's products to a block of `sums`, on and below the diagonal, while `next` is
  // fetched. Both sides of `sums` are padded like a panel.
  void (*add_products)(const Panel& panel, SumsBlock block, const DenseView& next,
                       Matrix<double> sums);
};

}  // namespace nearplane
