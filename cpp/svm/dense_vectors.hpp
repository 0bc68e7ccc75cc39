// Kernel values of dense points.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/buffer.hpp"
#include "svm/formula.hpp"
#include "svm/points.hpp"

namespace nearplane::svm {

// The nonzero entries of a dense matrix.
template <class T>
class Nonzeros {
 public:
  Nonzeros(Context& context, Matrix<const T> points);

  Csr<T> view() const {
    return {values_.data(), columns_.data(), offsets_.data(), std::ssize(offsets_) - 1, cols_};
  }

 private:
  Buffer<T> values_;
  Buffer<std::int32_t> columns_;
  std::vector<Index> offsets_;
  Index cols_;
};

// In double the rows are used where they lie, and the RBF kernel takes exact differences. In
// float they are copied and, for the RBF kernel, centred.
template <class T>
class DenseVectors final : public Vectors<T> {
 public:
  DenseVectors(Context& context, Matrix<const double> rows, const Kernel& kernel);
  DenseVectors(Context& context, Matrix<const double> rows, const DenseVectors& model);

  std::unique_ptr<Strip<T>> new_strip() const override;
  Index strip_width() const override;
  Index cost() const override;
  // With fewer features, a block's panels stay in the core's own cache from row to row.
  bool batches_pay() const override { return points_.cols > 24; }
  std::unique_ptr<Vectors<T>> alike(Context& context, const Rows& rows) const override;
  double magnitude(Index row) const override { return formula_.magnitude(norm(row)); }
  Index depth() const override { return points_.cols; }

 private:
  class Panels;

  void take(Context& context, Matrix<const double> rows);
  double norm(Index row) const { return norms_.empty() ? 0.0 : norms_[row]; }

  Formula<T> formula_;
  Matrix<const T> points_;
  // The rest are empty in double.
  std::vector<double> centre_;
  Buffer<T> copy_;
  std::vector<double> norms_;
  std::optional<Nonzeros<T>> nonzeros_;  // Only if they are few.
};

}  // namespace nearplane::svm
