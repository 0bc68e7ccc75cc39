// The passes over the columns of one cell that building a k-d tree takes.
#pragma once

#include "core/context.hpp"
#include "neighbors/kd_tree.hpp"
#include "simd/dispatch.hpp"

namespace nearplane::neighbors {

template <class T>
struct Interval {
  T lower;
  T upper;
};

// The points whose `feature` is below `threshold` go to the left.
template <class T>
struct Cut {
  Index feature;
  T threshold;
};

template <class T>
struct TreeBuildKernels {
  Interval<T> (*extent)(const T* values, Index size);
  Index (*count_below)(const T* values, Index size, T threshold);
  // The feature that varies most in a sample of [begin, end), cut at its mean. The feature is
  // -1 if none varies, or if the squares overflow.
  Cut<T> (*mean_cut)(Matrix<const T> columns, Index begin, Index end);
  // Moves the `middle - begin` points that are left of `cut` to [begin, middle).
  void (*partition)(Context& context, const TreePoints<T>& points, Cut<T> cut, Index begin,
                    Index middle, Index end);
};

}  // namespace nearplane::neighbors
