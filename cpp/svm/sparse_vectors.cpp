#include "svm/sparse_vectors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

namespace nearplane::svm {
namespace {

// Beyond this gamma |x|^2, expanding the squared distance in double would be wrong by 1e-10.
constexpr double kLargestExpandedNorm = 1e6;

double squared_distance(SparseRow<double> x, SparseRow<double> z) {
  double sum = 0;
  for (Index i = 0, j = 0; i < x.size || j < z.size;) {
    const bool in_x = j == z.size || (i < x.size && x.columns[i] <= z.columns[j]);
    const bool in_z = i == x.size || (j < z.size && z.columns[j] <= x.columns[i]);
    const double difference = (in_x ? x.values[i++] : 0.0) - (in_z ? z.values[j++] : 0.0);
    sum += difference * difference;
  }
  return sum;
}

}  // namespace

template <class T>
class SparseVectors<T>::InvertedIndex final : public Strip<T> {
 public:
  explicit InvertedIndex(const SparseVectors& owner) : owner_(owner) {}

  void assign(const Points<T>& source, Ids columns) override {
    source_ = &static_cast<const SparseVectors&>(source);
    columns_ = columns;
    terms_.assign(round_up(std::ssize(columns), kPadding), T{0});
    Index stored = 0;
    for (Index c = 0; c < std::ssize(columns); ++c) {
      terms_[c] = owner_.formula_.column_term(source_->norms_[columns[c]]);
      stored += source_->rows_.row(columns[c]).size;
    }
    reserve_lists(stored);
    const double scale = owner_.formula_.input_scale();
    for_each_entry([&](Index column, std::int32_t feature, double value) {
      List& list = lists_[slot_of(feature)];
      entries_[list.begin + list.size++] = {static_cast<T>(value * scale),
                                            static_cast<std::int32_t>(column)};
    });
  }

  void fill(Ids rows, T* out, Index stride) const override {
    const Formula<T>& formula = owner_.formula_;
    for (const Index row : rows) {
      std::fill_n(out, terms_.size(), T{0});
      const double norm = owner_.norms_[row];
      if (formula.is_rbf() && formula.gamma() * norm > kLargestExpandedNorm) {
        fill_from_differences(owner_.rows_.row(row), out);
      } else {
        add_products(owner_.rows_.row(row), out);
        kernels_.apply(formula.kernel, formula.scale(), formula.row_term(norm), terms_.data(), out,
                       std::ssize(columns_));
      }
      out += stride;
    }
  }

 private:
  // The entries of one feature. The lists form a hash table, as features may number billions.
  struct List {
    std::int32_t feature = -1;
    std::int32_t size = 0;
    Index begin = 0;
  };
  struct Entry {
    T value;
    std::int32_t column;
  };

  template <class Visit>
  void for_each_entry(const Visit& visit) const {
    for (Index c = 0; c < std::ssize(columns_); ++c) {
      const SparseRow<double> z = source_->rows_.row(columns_[c]);
      for (Index k = 0; k < z.size; ++k) visit(c, z.columns[k], z.values[k]);
    }
  }

  // The feature's slot, or the empty one where it would go.
  std::size_t slot_of(std::int32_t feature) const {
    const std::size_t mask = lists_.size() - 1;
    if (owner_.rows_.cols <= std::ssize(lists_)) return feature;
    std::size_t slot = (static_cast<std::uint64_t>(feature) * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (lists_[slot].feature != feature && lists_[slot].feature >= 0) slot = (slot + 1) & mask;
    return slot;
  }

  void reserve_lists(Index stored) {
    const Index slots = std::min(2 * stored + 1024, owner_.rows_.cols);
    lists_.assign(std::bit_ceil(static_cast<std::size_t>(slots)), List{});
    for_each_entry([&](Index, std::int32_t feature, double) {
      List& list = lists_[slot_of(feature)];
      list.feature = feature;
      ++list.begin;
    });
    Index total = 0;
    for (List& list : lists_) total += std::exchange(list.begin, total);
    entries_.resize(stored);
  }

  void add_products(SparseRow<double> x, T* out) const {
    const double scale = owner_.formula_.input_scale();
    for (Index k = 0; k < x.size; ++k) {
      const List& list = lists_[slot_of(x.columns[k])];
      const T value = static_cast<T>(x.values[k] * scale);
      for (const Entry& entry : std::span(entries_.data() + list.begin, list.size)) {
        out[entry.column] += value * entry.value;
      }
    }
  }

  void fill_from_differences(SparseRow<double> x, T* out) const {
    for (const Index column : columns_) {
      const double distance = squared_distance(x, source_->rows_.row(column));
      *out++ = static_cast<T>(std::exp(-owner_.formula_.kernel.gamma * distance));
    }
  }

  const SparseVectors& owner_;
  const ValueKernels<T>& kernels_ = simd::kernels<ValueKernels<T>>();
  const SparseVectors* source_ = nullptr;
  Ids columns_;
  std::vector<T> terms_;
  std::vector<List> lists_;
  std::vector<Entry> entries_;
};

template <class T>
SparseVectors<T>::SparseVectors(const Csr<double>& rows, const Kernel& kernel)
    : formula_{kernel, kernel.kind == KernelKind::rbf}, rows_(rows), norms_(rows.rows) {
  const double scale = formula_.input_scale();
  for (Index i = 0; i < rows.rows; ++i) {
    const SparseRow<double> x = rows.row(i);
    double norm = 0;
    for (Index k = 0; k < x.size; ++k) norm += (x.values[k] * scale) * (x.values[k] * scale);
    norms_[i] = norm;
    depth_ = std::max(depth_, x.size);
  }
}

template <class T>
std::unique_ptr<Strip<T>> SparseVectors<T>::new_strip() const {
  return std::make_unique<InvertedIndex>(*this);
}

// Two documents share about a tenth of their words, each as slow as 40 dense features.
template <class T>
Index SparseVectors<T>::cost() const {
  return 32 + 4 * rows_.size() / (rows_.rows + 1);
}

template <class T>
std::unique_ptr<Vectors<T>> SparseVectors<T>::alike(Context&, const Rows& rows) const {
  return std::make_unique<SparseVectors>(std::get<Csr<double>>(rows), formula_.kernel);
}

template class SparseVectors<float>;
template class SparseVectors<double>;

}  // namespace nearplane::svm
