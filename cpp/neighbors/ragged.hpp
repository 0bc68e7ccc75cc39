// Lists of neighbours of different lengths, and the two orders that they can be put in.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/context.hpp"
#include "neighbors/collectors.hpp"

namespace nearplane::neighbors {

// Query i has the neighbours from offsets[i] up to offsets[i + 1].
struct RaggedNeighbors {
  std::span<const Index> offsets;
  Index* indices;
  double* distances;

  Index size_of(Index query) const { return offsets[query + 1] - offsets[query]; }
  // How many queries have a few thousand neighbours between them.
  Index batch_size() const {
    return (std::ssize(offsets) << 12) / (offsets.back() + std::ssize(offsets)) + 1;
  }

  void assign(Index query, const Neighbor* neighbors) const {
    for (Index i = offsets[query]; i < offsets[query + 1]; ++i, ++neighbors) {
      indices[i] = neighbors->index, distances[i] = neighbors->distance;
    }
  }
};

using MakeRagged = std::function<RaggedNeighbors(std::span<const Index> offsets)>;

// Copies each query's list to its place, and frees it. An empty one leaves its place as it is.
void move_lists(Context& context, std::span<std::vector<Neighbor>> lists,
                const RaggedNeighbors& places);

// Sorts neighbours whose indices are below `n_rows`. `spare` has room for as many again. Returns
// whichever of the two then holds them.
const Neighbor* sort_by_index(Context& context, Neighbor* neighbors, Neighbor* spare, Index size,
                              Index n_rows);

// Puts each query's neighbours in (distance, index) order.
void sort_by_distance(Context& context, const RaggedNeighbors& lists);

}  // namespace nearplane::neighbors
