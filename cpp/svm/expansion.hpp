// Passes over many kernel values, in parallel, a strip of columns to a task.
#pragma once

#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "svm/points.hpp"

namespace nearplane::svm {

// The function f(z) = the sum over r of weights[r] K(rows[r], z).
struct Expansion {
  std::vector<Index> rows;
  std::vector<double> weights;

  void add(Index row, double weight) {
    if (weight == 0) return;
    rows.push_back(row);
    weights.push_back(weight);
  }
};

// One thread's strip, and a tile of kernel values for it.
template <class T>
class Tile {
 public:
  explicit Tile(const Points<T>& points) : strip_(points.new_strip()) {}

  void assign(const Points<T>& source, Ids columns) {
    strip_->assign(source, columns);
    width_ = std::ssize(columns);
    if (values_.size() < kTileRows * stride()) values_ = Buffer<T>(kTileRows * stride());
  }
  Index stride() const { return round_up(width_, kPadding); }

  // At most kTileRows rows.
  void fill(Ids rows) {
    count_ = std::ssize(rows);
    strip_->fill(rows, values_.data(), stride());
  }
  const T* row(Index r) const { return values_.data() + r * stride(); }

  // Adds the rows, weighted, to `sums`, which has room for stride() values.
  void add_to(double* sums, const double* weights) const {
    kernels_.add_rows(values_.data(), stride(), weights, count_, width_, sums);
  }

 private:
  const ValueKernels<T>& kernels_ = simd::kernels<ValueKernels<T>>();
  std::unique_ptr<Strip<T>> strip_;
  Buffer<T> values_;
  Index width_ = 0;
  Index count_ = 0;
};

// How many of `columns` to give each task. No value depends on it.
template <class T>
Index task_width(const Context& context, const Points<T>& points, Index columns) {
  const Index tasks = round_up(ceil_div(columns + 1, points.strip_width()), context.threads());
  return round_up(ceil_div(columns + 1, tasks), kPadding);
}

// f at each of `columns`. No kernel value is kept: for narrow data, computing one again is
// faster than reading it from memory.
template <class T>
std::vector<double> evaluate(Context& context, const Points<T>& points, const Expansion& f,
                             Ids columns);

// out(r, c) = K(rows[r], columns[c]).
template <class T>
void fill_matrix(Context& context, const Points<T>& points, Ids rows, Ids columns, Matrix<T> out);

}  // namespace nearplane::svm
