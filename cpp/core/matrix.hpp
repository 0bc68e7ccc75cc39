// Non-owning views of the arrays that Python passes in.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <type_traits>

namespace nearplane {

using Index = std::int64_t;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

// Reaches Python as a ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Contiguous and row-major. `T` is const for inputs.
template <class T>
struct Matrix {
  using Value = std::remove_const_t<T>;

  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;

  T* row(Index i) const { return data + i * cols; }
  T& operator()(Index i, Index j) const { return data[i * cols + j]; }
  Index size() const { return rows * cols; }
  Matrix slice(Index begin, Index end) const { return {row(begin), end - begin, cols}; }
  operator Matrix<const T>() const { return {data, rows, cols}; }
};

template <class T>
struct SparseRow {
  const T* values;
  const std::int32_t* columns;
  Index size;
};

// Compressed sparse rows. Offsets and columns are in range: the bindings check them.
template <class T>
struct Csr {
  using Value = T;

  const T* values = nullptr;
  const std::int32_t* columns = nullptr;
  const Index* offsets = nullptr;
  Index rows = 0;
  Index cols = 0;

  SparseRow<T> row(Index i) const {
    return {values + offsets[i], columns + offsets[i], offsets[i + 1] - offsets[i]};
  }
  Index size() const { return offsets[rows] - offsets[0]; }
  Csr slice(Index begin, Index end) const {
    return {values, columns, offsets + begin, end - begin, cols};
  }
};

}  // namespace nearplane
