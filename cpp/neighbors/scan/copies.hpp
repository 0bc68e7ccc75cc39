// Finding equal rows, so that a search compares a query with only the first of them.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/context.hpp"

namespace nearplane::neighbors {

// A row's values and, if it is sparse, its columns.
struct RowBytes {
  std::string_view values;
  std::string_view columns;

  bool operator==(const RowBytes&) const = default;
};

template <class T>
std::string_view bytes_of(const T* values, Index size) {
  return {reinterpret_cast<const char*>(values), size * sizeof(T)};
}

template <class T>
RowBytes row_bytes(const Matrix<const T>& rows, Index i) {
  return {bytes_of(rows.row(i), rows.cols), {}};
}

template <class T>
RowBytes row_bytes(const Csr<T>& rows, Index i) {
  const SparseRow<T> row = rows.row(i);
  return {bytes_of(row.values, row.size), bytes_of(row.columns, row.size)};
}

// The `order` and `next_copy` of a RowList.
struct Copies {
  std::vector<Index> distinct;
  std::vector<Index> next_copy;
};

// Both are empty if a sample shows too few copies to matter.
Copies find_copies(Context& context, Index n_rows, const std::function<RowBytes(Index)>& row_at);

}  // namespace nearplane::neighbors
