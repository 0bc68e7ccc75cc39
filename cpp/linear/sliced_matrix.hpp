// A sparse matrix laid out for many products with it and with its transpose.
#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "core/context.hpp"

namespace nearplane {

inline constexpr Index kSliceLines = 8;

// Rows, or columns, in order of length. Each kSliceLines of them are padded to the same length and
// interleaved: they are summed side by side, and the end of each loop is predictable.
struct Slices {
  std::vector<Index> places;   // Where each line of the original went.
  std::vector<Index> offsets;  // Of each slice, and of the end.
  Buffer<double> values;
  Buffer<std::uint32_t> crossings;  // The place of the other line that each value lies on.

  Index count() const { return std::ssize(offsets) - 1; }
};

struct SlicedMatrix {
  SlicedMatrix(Context& context, const Csr<double>& X);

  Slices rows, columns;
};

}  // namespace nearplane
