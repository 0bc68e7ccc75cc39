// Copies from any strided layout into contiguous rows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/context.hpp"

namespace nearplane {

// Strides are in bytes. Tiles keep both sides in cache when the source is stored by column.
template <class T>
void copy_to_rows(Context& context, const std::byte* source, Index row_stride, Index col_stride,
                  Matrix<T> rows) {
  constexpr Index kTile = 16;
  const Index block = round_up(ceil_div(1 << 18, std::max<Index>(rows.cols, 1)), 4 * kTile);
  context.parallel_blocks(rows.rows, block, [&](Index begin, Index end, int) {
    if (col_stride == sizeof(T) && row_stride == rows.cols * col_stride) {
      std::memcpy(rows.row(begin), source + begin * row_stride, (end - begin) * row_stride);
      return;
    }
    for (Index first = 0; first < rows.cols; first += kTile) {
      const Index last = std::min(rows.cols, first + kTile);
      for (Index i = begin; i < end; ++i) {
        for (Index j = first; j < last; ++j) {
          std::memcpy(&rows(i, j), source + i * row_stride + j * col_stride, sizeof(T));
        }
      }
    }
  });
}

}  // namespace nearplane
