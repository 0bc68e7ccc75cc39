// How the solver and the predictor see data: as a source of blocks of kernel values, in float or
// in double.
#pragma once

#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "core/context.hpp"
#include "core/matrix.hpp"
#include "simd/svm_value_kernels.hpp"
#include "svm/kernel.hpp"

namespace nearplane::svm {

using Ids = std::span<const Index>;
// For a precomputed kernel, the dense matrix of its values.
using Rows = std::variant<Matrix<const double>, Csr<double>>;

template <class T>
class Points;

// A few points, laid out to be the columns of blocks of kernel values.
template <class T>
class Strip {
 public:
  virtual ~Strip() = default;
  // `source` is the Points that made this strip or one of its `alike`. The columns, of which
  // there are between 1 and strip_width(), and the source must outlive the calls to `fill`.
  virtual void assign(const Points<T>& source, Ids columns) = 0;
  // out[r * stride + c] = K(rows[r], column c), for rows of the Points that made this strip. May
  // write up to the next multiple of kPadding columns.
  virtual void fill(Ids rows, T* out, Index stride) const = 0;
};

template <class T>
class Points {
 public:
  virtual ~Points() = default;
  virtual std::unique_ptr<Strip<T>> new_strip() const = 0;
  // A multiple of kPadding.
  virtual Index strip_width() const = 0;
  // The rough cost of one kernel value, counted in dense features.
  virtual Index cost() const = 0;
  // Whether several rows of kernel values come much cheaper together than one by one.
  virtual bool batches_pay() const = 0;
};

// Points with coordinates, as opposed to stored kernel values.
template <class T>
class Vectors : public Points<T> {
 public:
  // Other rows of the same layout and width, prepared in the same way.
  virtual std::unique_ptr<Vectors> alike(Context& context, const Rows& rows) const = 0;
  // In float, rounding moves K(i, j) by about 2^-24 magnitude(i) magnitude(j), times a factor
  // that grows as the square root of the terms in a sum, of which there are at most depth().
  virtual double magnitude(Index row) const = 0;
  virtual Index depth() const = 0;
};

template <class T>
std::unique_ptr<Vectors<T>> make_vectors(Context& context, const Rows& rows, const Kernel& kernel);

// K(i, i) for every row.
std::vector<double> kernel_diagonal(const Rows& rows, const Kernel& kernel);

inline Index count_rows(const Rows& rows) {
  return std::visit([](const auto& view) { return view.rows; }, rows);
}

std::vector<Index> consecutive(Index size);

}  // namespace nearplane::svm
