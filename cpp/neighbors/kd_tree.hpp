// The arrays of a k-d tree. Three levels of binary splits are merged into one node with up to
// eight children, whose bounding boxes a search then tests together.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"

namespace nearplane::neighbors {

inline constexpr int kFanout = 8;
// Columns end in this many spare values, so that a leaf can be read in whole vectors.
inline constexpr Index kColumnPadding = 64;
// No tree of ours is deeper, so a search that gets further has been given a damaged one.
inline constexpr int kMaxTreeDepth = 128;

// Searches check each stored index as they reach it, which a one-row query can afford.
[[gnu::always_inline]] inline void require_intact(bool condition) {
  if (!condition) [[unlikely]]
    require(false, "The arrays of this k-d tree are damaged.");
}

// The node `first` if `count` is kInner; otherwise a leaf, the points [first, first + count).
// An unused child is an empty leaf with a box from +inf to -inf.
struct Child {
  static constexpr std::int32_t kInner = -1;

  std::int32_t first = 0;
  std::int32_t count = 0;
};

// The training points in tree order.
template <class T>
struct TreePoints {
  Matrix<T> columns;  // One row for each feature.
  std::conditional_t<std::is_const_v<T>, const std::int32_t, std::int32_t>* rows;
  Index size;
};

struct TreeNodes {
  const Child* children;  // [node][child]; node 0 is the root, and parents come first.
  const double* boxes;    // [node][feature][lower, upper][child]
  Index size;
  Index features;

  const double* boxes_of(Index node) const { return boxes + node * features * 2 * kFanout; }
};

template <class T>
struct KdTree {
  TreePoints<const T> points;
  TreeNodes nodes;
  // A larger leaf holds copies of one point, in the order of their rows.
  Index leaf_size;
  // For the cosine distance, the inverse norm of each point; the boxes then bound unit vectors.
  const double* scales;
};

}  // namespace nearplane::neighbors
