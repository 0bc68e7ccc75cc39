// Weighted sums of the rows in each cell of a partition.
#pragma once

#include <algorithm>
#include <span>

#include "core/context.hpp"
#include "simd/scan_kernels.hpp"

namespace nearplane::neighbors {

// Cell c holds the rows order[offsets[c]] and so on, which are added in that order.
template <class T>
void cell_sums(Context& context, Matrix<const T> rows, std::span<const Index> order,
               std::span<const Index> offsets, std::span<const double> factors,
               Matrix<double> sums) {
  constexpr Index kTaskValues = 1 << 16;
  const auto add_scaled = simd::kernels<ScanKernels<T>>().add_scaled;
  const Index block = ceil_div(kTaskValues * sums.rows, std::max<Index>(rows.size(), 1));
  context.parallel_blocks(sums.rows, std::max<Index>(block, 1), [&](Index begin, Index end, int) {
    std::fill(sums.row(begin), sums.row(end), 0.0);
    for (Index cell = begin; cell < end; ++cell) {
      for (Index i = offsets[cell]; i < offsets[cell + 1]; ++i) {
        if (i % 256 == 0) context.poll();
        add_scaled(rows.row(order[i]), factors[order[i]], rows.cols, sums.row(cell));
      }
    }
  });
}

}  // namespace nearplane::neighbors
