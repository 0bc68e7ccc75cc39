#include "simd/tree_build_kernels.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "simd/bit_masks.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using namespace neighbors;

template <class T>
Interval<T> extent(const T* values, Index size) {
  if (size < kLanes<T>) {
    const auto [lower, upper] = std::minmax_element(values, values + size);
    return {*lower, *upper};
  }
  auto lower = load(values + size - kLanes<T>), upper = lower;
  for (Index i = 0; i + kLanes<T> < size; i += kLanes<T>) {
    lower = xsimd::min(lower, load(values + i));
    upper = xsimd::max(upper, load(values + i));
  }
  return {xsimd::reduce_min(lower), xsimd::reduce_max(upper)};
}

// Bit i is set if values[i] < threshold, for 1 to 64 values.
template <class T>
[[gnu::always_inline]] inline std::uint64_t bits_below(const T* values, Index size, T threshold) {
  std::uint64_t bits = 0;
  if (size == kWordBits) {
    for (Index i = 0; i < kWordBits; i += kLanes<T>) {
      bits |= (load(values + i) < threshold).mask() << i;
    }
    return bits;
  }
  for (Index i = 0; i < size; i += kLanes<T>) {
    bits |= (load_first(values + i, std::min(kLanes<T>, size - i)) < threshold).mask() << i;
  }
  return bits & low_bits(size);
}

template <class T>
Index count_below(const T* values, Index size, T threshold) {
  Index count = 0;
  for (Index i = 0; i < size; i += kWordBits) {
    count += std::popcount(bits_below(values + i, std::min(kWordBits, size - i), threshold));
  }
  return count;
}

template <class T>
Cut<T> mean_cut(Matrix<const T> columns, Index begin, Index end) {
  // Evenly spaced groups of a fixed width, so that every instruction set sees the same sample.
  constexpr Index kGroup = 16, kMostGroups = 16;
  const Index groups = std::min(kMostGroups, (end - begin) / kGroup);
  if (groups == 0) return {-1, 0};
  const Index step = (end - begin) / groups;
  const T weight = T{1} / static_cast<T>(groups * kGroup);
  Cut<T> best{-1, 0};
  T most_spread = 0;
  for (Index feature = 0; feature < columns.rows; ++feature) {
    const T* values = columns.row(feature) + begin;
    Batch<T> sums(0), squares(0);
    for (Index group = 0; group < groups; ++group) {
      for (Index i = 0; i < kGroup; i += kLanes<T>) {
        const auto shifted = load(values + group * step + i) - values[0];
        sums += shifted;
        squares += shifted * shifted;
      }
    }
    const T sum = xsimd::reduce_add(sums);
    const T spread = xsimd::reduce_add(squares) - sum * weight * sum;
    if (!(spread <= std::numeric_limits<T>::max())) return {-1, 0};
    if (spread > most_spread) {
      most_spread = spread;
      best = {feature, values[0] + sum * weight};
    }
  }
  return best;
}

// Lists, a batch at a time, the points of one side of a cut that belong on the other.
template <class T>
class Strays {
 public:
  Strays(const T* values, T threshold, bool is_left, Index begin, Index end)
      : values_(values), threshold_(threshold), is_left_(is_left), next_(begin), end_(end) {}

  // How many can be taken now; zero only when there are no more.
  Index available() {
    if (taken_ < found_) return found_ - taken_;
    Index count = 0;
    for (; next_ < end_ && count < kBatch; next_ += kWordBits) {
      const Index size = std::min(kWordBits, end_ - next_);
      const std::uint64_t below = bits_below(values_ + next_, size, threshold_);
      const std::uint64_t strays = is_left_ ? below ^ low_bits(size) : below;
      count += list_set_bits(strays, static_cast<std::int32_t>(next_), positions_ + count);
    }
    taken_ = 0;
    return found_ = count;
  }

  const std::int32_t* take(Index count) { return positions_ + (taken_ += count) - count; }

 private:
  static constexpr Index kBatch = 256;

  const T* values_;
  T threshold_;
  bool is_left_;
  Index next_;
  Index end_;
  Index taken_ = 0;
  Index found_ = 0;
  std::int32_t positions_[kBatch + kWordBits];
};

template <class Value>
[[gnu::always_inline]] inline void swap_pairs(Value* values, const std::int32_t* first,
                                              const std::int32_t* second, Index count) {
  for (Index i = 0; i < count; ++i) std::swap(values[first[i]], values[second[i]]);
}

// Block partitioning (Edelkamp and Weiss, BlockQuicksort, 2016): finding the strays first keeps
// the comparisons out of the branches.
template <class T>
void partition(Context& context, const TreePoints<T>& points, Cut<T> cut, Index begin, Index middle,
               Index end) {
  const T* values = points.columns.row(cut.feature);
  Strays<T> left(values, cut.threshold, true, begin, middle);
  Strays<T> right(values, cut.threshold, false, middle, end);
  for (Index round = 1;; ++round) {
    const Index count = std::min(left.available(), right.available());
    if (count == 0) return;
    const std::int32_t* first = left.take(count);
    const std::int32_t* second = right.take(count);
    swap_pairs(points.rows, first, second, count);
    for (Index feature = 0; feature < points.columns.rows; ++feature) {
      swap_pairs(points.columns.row(feature), first, second, count);
    }
    if (round % 16 == 0) context.poll();
  }
}

template <class T>
constexpr TreeBuildKernels<T> kTreeBuildKernels{.extent = extent<T>,
                                                .count_below = count_below<T>,
                                                .mean_cut = mean_cut<T>,
                                                .partition = partition<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kTreeBuildKernels<float>)
NEARPLANE_EXPORT_KERNELS(kTreeBuildKernels<double>)
