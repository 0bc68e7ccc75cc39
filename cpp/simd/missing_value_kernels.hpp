// Distances between rows in which NaN marks a missing value.
#pragma once

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

struct MissingValueKernels {
  // For each query and row, the sum of squared differences over the columns that both have, in
  // column order, times the number of all columns over the number of those. Infinite if none.
  void (*scaled_squares)(Matrix<const double> queries, Matrix<const double> rows,
                         Matrix<double> sums);
};

}  // namespace nearplane
