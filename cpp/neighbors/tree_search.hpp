// Searches of a k-d tree for many queries.
#pragma once

#include <span>
#include <variant>

#include "core/context.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/kd_tree.hpp"
#include "neighbors/ragged.hpp"

namespace nearplane::neighbors {

template <class T>
struct TreeSearch {
  KdTree<T> tree;
  AnyMetric metric;
  std::variant<Matrix<const float>, Matrix<const double>> queries;

  Index n_queries() const {
    return std::visit([](const auto& matrix) { return matrix.rows; }, queries);
  }
};

// Returns how many points and boxes were measured.
template <class T>
Index tree_nearest(Context& context, const TreeSearch<T>& search, Matrix<double> distances,
                   Matrix<Index> indices);

// Fills the lists that `allocate` returns, in the order of index.
template <class T>
void tree_within(Context& context, const TreeSearch<T>& search, std::span<const double> radii,
                 const MakeRagged& allocate);

template <class T>
void tree_count_within(Context& context, const TreeSearch<T>& search, std::span<const double> radii,
                       std::span<Index> counts);

}  // namespace nearplane::neighbors
