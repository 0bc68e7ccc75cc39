// Kernel values of dense points.
#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "svm/formula.hpp"
#include "svm/points.hpp"
#include "svm/tune.hpp"

namespace nearplane::svm {

// In double the rows are used where they lie, and the RBF kernel takes exact differences. In
// float they are copied and, for the RBF kernel, centred.
template <class T>
class DenseVectors final : public Vectors<T> {
 public:
  DenseVectors(Context& context, Matrix<const double> rows, const Kernel& kernel);
  DenseVectors(Context& context, Matrix<const double> rows, const DenseVectors& model);

  std::unique_ptr<Strip<T>> new_strip() const override;
  Index strip_width() const override;
  Index cost() const override { return points_.cols; }
  bool batches_pay() const override { return points_.cols > TUNE("BATCHD", 24); }
  std::unique_ptr<Vectors<T>> alike(Context& context, const Rows& rows) const override;
  double magnitude(Index row) const override { return formula_.magnitude(norm(row)); }
  Index depth() const override { return points_.cols; }

 private:
  class Panels;

  void take(Context& context, Matrix<const double> rows);
  double norm(Index row) const { return norms_.empty() ? 0.0 : norms_[row]; }

  Formula<T> formula_;
  Matrix<const T> points_;
  // These three are empty in double.
  std::vector<double> centre_;
  Buffer<T> copy_;
  std::vector<double> norms_;
};

}  // namespace nearplane::svm
