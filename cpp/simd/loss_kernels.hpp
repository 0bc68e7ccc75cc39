// The fused pass behind every margin loss: score some rows, turn each score into a multiplier,
// and add up the rows times their multipliers while they are still in the cache.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// What lies between scores and multipliers. The first four are the losses of the contract.
enum class Link {
  logistic,
  softmax,
  squared_hinge,
  smooth_hinge,
  scale,            // Times the row's weight.
  softmax_product,  // Times the weight and diag(p) - p p', for the probabilities p in `given`.
  only_sum,         // No scores: the multipliers are `given`.
  only_score,       // No sum: the scores go to `written`.
};

// Per-row arrays are indexed by the row of X; those with several scores have one run for each.
struct Pass {
  Link link;
  Index n_scores = 1;
  double smoothing = 0;
  bool squared = false;         // Whether to square each value of X, after the shift.
  const Index* rows = nullptr;  // Null for all, which the links that write require.
  const std::int32_t* labels = nullptr;
  const double* weights = nullptr;  // Null for ones.
  const double* given = nullptr;
  double* written = nullptr;
};

// Coefficients and sums have one layout: `width` features, padded with zeros, for each score if
// X is dense, or `width` scores for each feature if it is sparse; then the intercepts.
struct Packed {
  Index width;
  Index intercepts;  // Where they start.
  const double* shift;
  const double* coef;
  double* sums;
  double* scratch;  // For tile_doubles(n_scores) values, then two tiles of `width` a row.
};

inline constexpr Index kTileRows = 64;

// Its rows' weights, their scores, and their labels or probabilities.
constexpr Index tile_doubles(Index n_scores) { return kTileRows * (2 * n_scores + 1); }

// A tile should stay in the first-level cache from its scores to its sums.
constexpr Index dense_tile_rows(Index width) { return width <= 32 ? 64 : width <= 64 ? 32 : 16; }

// Up to this width a tile has enough rows to be scored with one row in each lane.
inline constexpr Index kMaxTurnedWidth = 64;

// `Rows` is a Matrix<const T> or a Csr<T>.
template <class Rows>
struct LossKernels {
  Index lanes;
  // Adds positions [begin, end) of the row list to the sums, and returns their loss.
  double (*run)(const Rows& X, const Pass& pass, const Packed& packed, Index begin, Index end);
};

// One dense row at a time, less `shift`.
template <class T>
struct RowKernels {
  double (*dot)(const T* row, const double* shift, const double* coef, Index size);
  void (*add)(const T* row, const double* shift, double factor, double* coef, Index size);
};

}  // namespace nearplane
