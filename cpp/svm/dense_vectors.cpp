#include "svm/dense_vectors.hpp"

#include <algorithm>
#include <numeric>

#include "svm/large_buffer.hpp"

namespace nearplane::svm {
namespace {

// Up to this many features the exponential costs as much as the subtractions that expanding
// saves, and beyond this norm expanding loses more than two of float's seven digits.
constexpr Index kNarrowFeatures = 12;
constexpr double kLargestExpandedNorm = 100;

// Skipping zeros forgoes the reuse of each loaded vector, which is worth about this factor.
constexpr Index kZeroSkippingCost = 3;

// Any point amid the data will do, so a sample's mean is enough. Features that are mostly zero,
// such as one-hot codes, are left so.
std::vector<double> rough_centre(Matrix<const double> rows) {
  const Index samples = std::min<Index>(rows.rows, 128);
  std::vector<double> centre(rows.cols), zeros(rows.cols);
  for (Index s = 0; s < samples; ++s) {
    const double* row = rows.row(s * rows.rows / samples);
    for (Index f = 0; f < rows.cols; ++f) {
      centre[f] += row[f];
      zeros[f] += row[f] == 0;
    }
  }
  for (Index f = 0; f < rows.cols; ++f)
    centre[f] = 2 * zeros[f] >= samples ? 0 : centre[f] / samples;
  return centre;
}

template <class T>
bool mostly_zero(Matrix<const T> points) {
  const Index samples = std::min<Index>(points.rows, 128);
  Index stored = 0;
  for (Index s = 0; s < samples; ++s) {
    const T* row = points.row(s * points.rows / samples);
    stored += points.cols - std::count(row, row + points.cols, T{0});
  }
  return kZeroSkippingCost * (stored + 2 * samples) < samples * points.cols;
}

}  // namespace

template <class T>
Nonzeros<T>::Nonzeros(Context& context, Matrix<const T> points)
    : offsets_(points.rows + 1), cols_(points.cols) {
  const Index block = ceil_div(1 << 16, cols_);
  context.parallel_blocks(points.rows, block, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      offsets_[i + 1] = cols_ - std::count(points.row(i), points.row(i + 1), T{0});
    }
  });
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  values_ = Buffer<T>(offsets_.back());
  columns_ = Buffer<std::int32_t>(offsets_.back());
  context.parallel_blocks(points.rows, block, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      const T* row = points.row(i);
      for (Index f = 0, next = offsets_[i], last = offsets_[i + 1]; next < last; ++f) {
        values_[next] = row[f];
        columns_[next] = static_cast<std::int32_t>(f);
        next += row[f] != 0;
      }
    }
  });
}

template <class T>
class DenseVectors<T>::Panels final : public Strip<T> {
 public:
  explicit Panels(const DenseVectors& owner) : owner_(owner) {}

  void assign(const Points<T>& source, Ids columns) override {
    const auto& vectors = static_cast<const DenseVectors&>(source);
    width_ = std::ssize(columns);
    const Index padded = round_up(width_, kPadding), size = padded * vectors.points_.cols;
    if (panels_.size() < size) panels_ = Buffer<T>(size);
    kernels_.pack(vectors.points_, columns, panels_.data());
    terms_.assign(padded, T{0});
    if (!owner_.formula_.expanded) return;
    for (Index c = 0; c < width_; ++c) {
      terms_[c] = owner_.formula_.column_term(vectors.norm(columns[c]));
    }
  }

  void fill(Ids rows, T* out, Index stride) const override {
    const Formula<T>& formula = owner_.formula_;
    if (owner_.nonzeros_) {
      kernels_.sparse_products(owner_.nonzeros_->view(), rows, panels_.data(), width_, out, stride);
    } else {
      const auto inner = formula.uses_distances() ? kernels_.squared_distances : kernels_.products;
      inner(owner_.points_, rows, panels_.data(), width_, out, stride);
    }
    for (const Index row : rows) {
      kernels_.apply(formula.kernel, formula.scale(), formula.row_term(owner_.norm(row)),
                     terms_.data(), out, width_);
      out += stride;
    }
  }

 private:
  const DenseVectors& owner_;
  const ValueKernels<T>& kernels_ = simd::kernels<ValueKernels<T>>();
  Index width_ = 0;
  Buffer<T> panels_;
  std::vector<T> terms_;
};

template <class T>
DenseVectors<T>::DenseVectors(Context& context, Matrix<const double> rows, const Kernel& kernel)
    : formula_{kernel} {
  if constexpr (Formula<T>::kSingle) {
    centre_ = formula_.is_rbf() ? rough_centre(rows) : std::vector<double>(rows.cols);
  }
  take(context, rows);
  formula_.expanded =
      Formula<T>::kSingle && formula_.is_rbf() && rows.cols > kNarrowFeatures &&
      std::ranges::all_of(norms_, [](double norm) { return norm <= kLargestExpandedNorm; });
  if (Formula<T>::kSingle && !formula_.uses_distances() && mostly_zero(points_)) {
    nonzeros_.emplace(context, points_);
  }
}

template <class T>
DenseVectors<T>::DenseVectors(Context& context, Matrix<const double> rows,
                              const DenseVectors& model)
    : formula_(model.formula_), centre_(model.centre_) {
  take(context, rows);
}

template <class T>
void DenseVectors<T>::take(Context& context, Matrix<const double> rows) {
  if constexpr (Formula<T>::kSingle) {
    copy_ = large_buffer<T>(rows.size());
    norms_.resize(rows.rows);
    const Matrix<T> copy{copy_.data(), rows.rows, rows.cols};
    const auto to_single = simd::kernels<PointKernels>().to_single;
    const double scale = formula_.input_scale();
    const Index block = ceil_div(1 << 16, rows.cols + 1);
    context.parallel_blocks(rows.rows, block, [&](Index begin, Index end, int) {
      for (Index i = begin; i < end; ++i) {
        norms_[i] = to_single(rows.row(i), centre_.data(), scale, rows.cols, copy.row(i));
      }
    });
    points_ = copy;
  } else {
    points_ = rows;
  }
}

template <class T>
std::unique_ptr<Strip<T>> DenseVectors<T>::new_strip() const {
  return std::make_unique<Panels>(*this);
}

template <class T>
Index DenseVectors<T>::cost() const {
  return nonzeros_ ? kZeroSkippingCost * nonzeros_->view().size() / points_.rows + 1 : points_.cols;
}

// A narrow strip and a tile of its values fit the first-level cache together.
template <class T>
Index DenseVectors<T>::strip_width() const {
  const Index fitting = 40'000 / sizeof(T) / (points_.cols + kTileRows);
  return std::max(kPadding, fitting / kPadding * kPadding);
}

template <class T>
std::unique_ptr<Vectors<T>> DenseVectors<T>::alike(Context& context, const Rows& rows) const {
  return std::make_unique<DenseVectors>(context, std::get<Matrix<const double>>(rows), *this);
}

template class DenseVectors<float>;
template class DenseVectors<double>;

}  // namespace nearplane::svm
