// Turning a row into bytes, one for each column.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// Column j of a row lies at (value - origin[j]) / step.
struct Grid {
  const double* origin;
  double step;
  Index cols;
};

struct Rounding {
  double sum;
  double sum_of_squares;
  double squared_error;  // In grid steps.
};

template <class T>
struct EncodingKernels {
  // Clips the position of row * scale to [0, 255], and rounds (position - 128) / divisor. The
  // sums are of those codes times the divisor.
  Rounding (*round_to_grid)(const T* row, double scale, const Grid& grid, int divisor,
                            std::int8_t* codes);
  // Writes the positions and returns true, if each is a whole number from 0 to `top`.
  bool (*place_on_grid)(const T* row, const Grid& grid, int top, std::uint8_t* codes);
};

}  // namespace nearplane
