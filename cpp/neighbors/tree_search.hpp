// Searches of a k-d tree for many queries.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "core/buffer.hpp"
#include "core/context.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/kd_tree.hpp"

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

// Query i has the neighbours from offsets[i] up to offsets[i + 1], in the order of index.
struct TreeMatches {
  std::vector<Index> offsets;
  Buffer<Index> indices;
  Buffer<double> distances;
};

// Returns how many points and boxes were measured.
template <class T>
Index tree_nearest(Context& context, const TreeSearch<T>& search, Matrix<double> distances,
                   Matrix<Index> indices);

template <class T>
TreeMatches tree_within(Context& context, const TreeSearch<T>& search,
                        std::span<const double> radii);

template <class T>
void tree_count_within(Context& context, const TreeSearch<T>& search, std::span<const double> radii,
                       std::span<Index> counts);

}  // namespace nearplane::neighbors
