// The training rows of a brute-force search, and the order in which it visits them.
#pragma once

#include <span>
#include <variant>

#include "core/matrix.hpp"
#include "neighbors/collectors.hpp"

namespace nearplane::neighbors {

// A matrix of either precision, so that only the innermost loops are compiled for both.
class DenseRows {
 public:
  template <class T>
  explicit DenseRows(Matrix<const T> matrix)
      : rows(matrix.rows), cols(matrix.cols), matrix_(matrix) {}

  template <class Visit>
  auto visit(const Visit& visitor) const {
    return std::visit(visitor, matrix_);
  }
  template <class T>
  const Matrix<const T>* as() const {
    return std::get_if<Matrix<const T>>(&matrix_);
  }

  // Writes row i times `scale` to every `stride`-th place of `out`.
  template <class T>
  void read(Index i, double scale, T* out, Index stride = 1) const {
    visit([&](const auto& matrix) {
      const auto* row = matrix.row(i);
      for (Index j = 0; j < cols; ++j) out[j * stride] = static_cast<T>(row[j] * scale);
    });
  }

  Index rows;
  Index cols;

 private:
  std::variant<Matrix<const float>, Matrix<const double>> matrix_;
};

// The rows to visit, each at a position. Stored row numbers are checked as they are used, which
// spares a single query a pass over all of them.
struct RowList {
  Index n_rows;
  // The row at each position; empty for all rows in their own order.
  std::span<const Index> order;
  // If only distinct rows are listed: for each row, the next equal one or -1.
  std::span<const Index> next_copy;
  // Under the cosine metric: each row's inverse_norm.
  std::span<const double> scales;

  Index size() const { return order.empty() ? n_rows : std::ssize(order); }
  double scale(Index row) const { return scales.empty() ? 1 : scales[row]; }

  Index row_at(Index position) const {
    if (order.empty()) return position;
    const Index row = order[position];
    require(row >= 0 && row < n_rows, "order holds an index that is out of range.");
    return row;
  }

  // Offers a row and its copies.
  void offer(Collector& collector, double distance, Index row) const {
    while (collector.offer(distance, row) && !next_copy.empty() && next_copy[row] >= 0) {
      const Index copy = next_copy[row];
      require(copy > row && copy < n_rows, "next_copy holds an index that is out of range.");
      row = copy;
    }
  }
};

}  // namespace nearplane::neighbors
