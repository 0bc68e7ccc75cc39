// Kernel values that are already in a matrix.
#pragma once

#include "svm/points.hpp"

namespace nearplane::svm {

template <class T>
class StoredPoints final : public Points<T> {
 public:
  // Given the `origin` of the values, the solver takes the same steps as it would on that.
  explicit StoredPoints(Matrix<const T> values, const Points<T>* origin = nullptr)
      : values_(values), origin_(origin) {}

  std::unique_ptr<Strip<T>> new_strip() const override { return std::make_unique<Gather>(values_); }
  Index strip_width() const override { return 1024; }
  Index cost() const override { return origin_ ? origin_->cost() : 64; }
  bool batches_pay() const override { return origin_ && origin_->batches_pay(); }

 private:
  class Gather final : public Strip<T> {
   public:
    explicit Gather(Matrix<const T> values) : values_(values) {}

    void assign(const Points<T>&, Ids columns) override { columns_ = columns; }

    void fill(Ids rows, T* out, Index stride) const override {
      const Index width = std::ssize(columns_);
      for (const Index row : rows) {
        const T* values = values_.row(row);
        for (Index c = 0; c < width; ++c) out[c] = values[columns_[c]];
        std::fill(out + width, out + round_up(width, kPadding), T{0});
        out += stride;
      }
    }

   private:
    Matrix<const T> values_;
    Ids columns_;
  };

  Matrix<const T> values_;
  const Points<T>* origin_;
};

}  // namespace nearplane::svm
