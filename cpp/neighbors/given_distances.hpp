// Neighbours from rows of a distance matrix.
#pragma once

#include "core/context.hpp"
#include "neighbors/scan/answers.hpp"

namespace nearplane::neighbors {

template <class T>
void select_nearest(Context& context, Matrix<const T> matrix, Answers& answers) {
  constexpr Index kTaskValues = 1 << 16;
  const Index block = ceil_div(kTaskValues, matrix.cols);
  context.parallel_blocks(matrix.rows, block, [&](Index begin, Index end, int) {
    Collector found;
    for (Index query = begin; query < end; ++query) {
      answers.start(found, query);
      const T* distances = matrix.row(query);
      for (Index row = 0; row < matrix.cols; ++row) {
        // Only the first of a tie can be wanted, once there are enough.
        if (distances[row] >= found.bound() && row >= answers.k()) continue;
        found.offer(distances[row], row);
      }
      answers.deliver(found, query);
    }
  });
}

}  // namespace nearplane::neighbors
