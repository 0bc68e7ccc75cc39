// Kernel values of sparse points, whose columns are sorted and distinct in each row.
#pragma once

#include <vector>

#include "svm/formula.hpp"
#include "svm/points.hpp"

namespace nearplane::svm {

// A strip is an inverted index, so a product costs only the features that both points have.
template <class T>
class SparseVectors final : public Vectors<T> {
 public:
  SparseVectors(const Csr<double>& rows, const Kernel& kernel);

  std::unique_ptr<Strip<T>> new_strip() const override;
  Index strip_width() const override { return 2048; }
  Index cost() const override;
  bool batches_pay() const override { return false; }
  std::unique_ptr<Vectors<T>> alike(Context& context, const Rows& rows) const override;
  double magnitude(Index row) const override { return formula_.magnitude(norms_[row]); }
  Index depth() const override { return depth_; }

 private:
  class InvertedIndex;

  Formula<T> formula_;
  Csr<double> rows_;
  std::vector<double> norms_;
  Index depth_ = 0;
};

}  // namespace nearplane::svm
