// Building a k-d tree: first the binary splits, which order the points, then the boxes.
#pragma once

#include <vector>

#include "core/context.hpp"
#include "neighbors/kd_tree.hpp"

namespace nearplane::neighbors {

// Copies the rows of `X` into `points` in tree order. Returns kFanout children for each node.
template <class T>
std::vector<Child> arrange_tree(Context& context, Matrix<const T> X, Index leaf_size,
                                const TreePoints<T>& points);

// Fills `boxes`, laid out as in TreeNodes, with the tightest box round each child.
template <class T>
void bound_tree(Context& context, Matrix<const T> columns, std::span<const Child> children,
                double* boxes);

}  // namespace nearplane::neighbors
