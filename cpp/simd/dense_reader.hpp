// Reading a DenseView as vectors of doubles. Compiled for each instruction set.
#pragma once

#include <algorithm>
#include <utility>

#include "linear/dense_view.hpp"
#include "simd/target.hpp"
#include "simd/transpose.hpp"

namespace nearplane::NEARPLANE_ISA {

using Doubles = Batch<double>;
inline constexpr Index kDoubles = kLanes<double>;
inline constexpr Index kCacheLine = 64;

// The vector of value(0), value(1) and so on. Hardware gathers are slower on many CPUs.
[[gnu::always_inline]] inline Doubles from_lanes(const auto& value) {
  return [&]<Index... kLane>(std::integer_sequence<Index, kLane...>)
             __attribute__((always_inline)) {
               return Doubles(value(kLane)...);
             }(std::make_integer_sequence<Index, kDoubles>());
}

// Fetches a block into the cache a few lines a step, so that a loop that is busy with arithmetic
// can hide the wait for the block after its own.
class Lookahead {
 public:
  explicit Lookahead(DenseView block) {
    if (block.col_stride != 1) block = block.transposed();
    if (block.col_stride != 1 || block.cols == 0 || block.rows == 0) return;
    const bool contiguous = block.row_stride == block.cols;
    runs_ = contiguous ? 1 : block.rows;
    run_bytes_ = (contiguous ? block.rows : 1) * block.cols * block.item_bytes;
    stride_bytes_ = block.row_stride * block.item_bytes;
    run_ = block.data;
  }

  template <Index kLines = 1>
  [[gnu::always_inline]] void step() {
    if (runs_ == 0) return;
#pragma GCC unroll 4
    for (Index k = 0; k < kLines; ++k) __builtin_prefetch(run_ + offset_ + k * kCacheLine, 0, 2);
    offset_ += kLines * kCacheLine;
    if (offset_ < run_bytes_) return;
    offset_ = 0;
    if (--runs_ > 0) run_ += stride_bytes_;
  }

 private:
  const char* run_ = nullptr;
  Index offset_ = 0, runs_ = 0, run_bytes_ = 0, stride_bytes_ = 0;
};

template <class T, class Visit>
[[gnu::always_inline]] inline void read_by_rows(const T* data, const DenseView X, Visit& visit) {
  for (Index i = 0; i < X.rows; ++i) {
    const T* row = data + i * X.row_stride;
    Index j = 0;
#pragma GCC unroll 2
    for (; j + kDoubles <= X.cols; j += kDoubles) visit(i, j, load_as_double(row + j));
    if (j < X.cols) visit(i, j, load_first_as_double(row + j, X.cols - j));
  }
}

// The whole vectors of rows of a matrix whose columns are contiguous, then the rest.
template <class T, class Visit>
[[gnu::always_inline]] inline void read_by_columns(const T* data, const DenseView X, Visit& visit) {
  const auto read_strip = [&](Index j, Index width) __attribute__((always_inline)) {
    const auto read_square = [&](Index i, Index height, auto read) __attribute__((always_inline)) {
      Doubles square[kDoubles];
#pragma GCC unroll 8
      for (Index c = 0; c < kDoubles; ++c) {
        square[c] = c < width ? read(data + (j + c) * X.col_stride + i) : Doubles(0.0);
      }
      transpose(square);
#pragma GCC unroll 8
      for (Index r = 0; r < kDoubles; ++r) {
        if (r < height) visit(i + r, j, square[r]);
      }
    };
    Index i = 0;
    for (; i + kDoubles <= X.rows; i += kDoubles) {
      read_square(i, kDoubles, [](const T* from) { return load_as_double(from); });
    }
    if (const Index rest = X.rows - i; rest > 0) {
      read_square(i, rest, [rest](const T* from) { return load_first_as_double(from, rest); });
    }
  };
  Index j = 0;
  for (; j + kDoubles <= X.cols; j += kDoubles) read_strip(j, kDoubles);
  if (j < X.cols) read_strip(j, X.cols - j);
}

template <class T, class Visit>
[[gnu::always_inline]] inline void read_scattered(const T* data, const DenseView X, Visit& visit) {
  for (Index i = 0; i < X.rows; ++i) {
    for (Index j = 0; j < X.cols; j += kDoubles) {
      double lanes[kDoubles] = {};
      for (Index c = 0; c < std::min(kDoubles, X.cols - j); ++c) {
        lanes[c] = data[i * X.row_stride + (j + c) * X.col_stride];
      }
      visit(i, j, load(lanes));
    }
  }
}

// Calls visit(i, j, values) with the entries of row i from column j on, for every row and every
// j that is a multiple of kDoubles, in no fixed order. Lanes past the last column are zero.
template <class Visit>
void read_vectors(const DenseView& X, Visit visit) {
  const auto read = [&](const auto* data) __attribute__((always_inline)) {
    if (X.col_stride == 1) return read_by_rows(data, X, visit);
    if (X.row_stride == 1) return read_by_columns(data, X, visit);
    read_scattered(data, X, visit);
  };
  if (X.holds_floats()) return read(reinterpret_cast<const float*>(X.data));
  read(reinterpret_cast<const double*>(X.data));
}

}  // namespace nearplane::NEARPLANE_ISA
