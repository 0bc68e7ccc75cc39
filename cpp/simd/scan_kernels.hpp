// Sums over pairs of floating-point rows, for the brute-force neighbour search.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"
#include "neighbors/distance.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// Lists of rows are padded to a multiple of this, with any valid row.
inline constexpr Index kRowGroup = 8;

struct ScanHit {
  double score;
  std::int32_t row;
  std::int32_t lane;
};

// The largest k for ScanKernels::kth_scores.
inline constexpr Index kMostSeeded = 32;

template <class T>
struct ScanKernels {
  Index lanes;
  // Each scores pairs with the metric's sum in T. `queries` holds one value a lane for each column,
  // and `scores` gets one a lane for each row, padding included.
  using Scan = void (*)(const neighbors::AnyMetric& metric, const T* const* rows, Index n_rows,
                        Index cols, const T* queries, T* scores);
  // With the operations of distance.hpp, in its order. A cosine score is one minus the product.
  Scan ordered_scan;
  // With fused multiply-add.
  Scan fused_scan;
  // For a single query, whose values are contiguous; in any order.
  Scan lone_scan;
  // Each lane's k-th lowest score, if it has no NaN.
  void (*kth_scores)(const T* scores, Index n_rows, Index k, T* kth);
  // Lists the scores that are not above their lane's limit, and returns their number.
  Index (*list_scores)(const T* scores, Index n_rows, const T* limits, ScanHit* hits);

  // The sums of distance.hpp, bit for bit, for a padded list of rows. `scales` may be null for
  // squared_differences.
  using ExactSums = void (*)(const T* const* rows, const double* scales, Index n_rows,
                             const double* query, Index cols, double* sums);
  ExactSums squared_differences;
  ExactSums products;

  void (*add_scaled)(const T* row, double factor, Index cols, double* sums);
};

// Sparse queries side by side. Each column that any of them uses has a slot.
struct SparsePanel {
  const std::uint64_t* is_used;  // A bit for each column, small enough to stay in cache.
  const std::int32_t* slot_of_column;
  const double* values;  // For each slot, one value a lane.
  const double* sizes;   // Each query's sum of squares, or of magnitudes.
  const double* limits;
};

template <class T>
struct SparseScanKernels {
  using Scan = Index (*)(const SparseRow<T>* rows, const double* scales, Index n_rows,
                         const SparsePanel& queries, ScanHit* hits);

  Index lanes;
  // The score is one minus the product of distance.hpp, bit for bit.
  Scan cosine;
  // The score is a lower bound on the metric's sum, or NaN. `scales` is not read.
  Scan euclidean;
  Scan manhattan;
};

}  // namespace nearplane
