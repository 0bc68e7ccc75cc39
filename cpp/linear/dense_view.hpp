// Dense input in any layout, so that a data frame's columns are read where they lie.
#pragma once

#include "core/matrix.hpp"

namespace nearplane {

// A float32 or float64 matrix. Strides count elements.
struct DenseView {
  const char* data = nullptr;
  Index item_bytes = sizeof(double);
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 0;

  bool holds_floats() const { return item_bytes == sizeof(float); }
  DenseView slice(Index begin, Index end) const {
    const char* first = data + begin * row_stride * item_bytes;
    return {first, item_bytes, end - begin, cols, row_stride, col_stride};
  }
  DenseView transposed() const { return {data, item_bytes, cols, rows, col_stride, row_stride}; }
};

}  // namespace nearplane
