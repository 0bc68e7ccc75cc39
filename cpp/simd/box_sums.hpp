// Lower bounds for the children of one node of a k-d tree. For *_kernels.cpp only.
#pragma once

#include <algorithm>
#include <bit>

#include "core/buffer.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/kd_tree.hpp"
#include "simd/bit_masks.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {

template <std::size_t kStep>
struct SwapLanes {
  static constexpr std::uint64_t get(std::size_t lane, std::size_t) { return lane ^ kStep; }
};

// Half the latency of xsimd::reduce_min and a broadcast.
template <std::size_t kStep = kLanes<double> / 2>
[[gnu::always_inline]] inline Batch<double> minimum_in_all_lanes(Batch<double> values) {
  constexpr auto kSwap = xsimd::make_batch_constant<std::uint64_t, SwapLanes<kStep>, Arch>();
  values = xsimd::min(values, xsimd::swizzle(values, kSwap));
  if constexpr (kStep > 1) return minimum_in_all_lanes<kStep / 2>(values);
  return values;
}

// The smallest box around some queries.
class Hull {
 public:
  explicit Hull(Index features) : features_(features), corners_(2 * features) {}

  template <class QueryAt>
  void enclose(Index count, const QueryAt& query_at) {
    for (Index j = 0; j < features_; ++j) {
      double low = query_at(0)[j], high = low;
      for (Index i = 1; i < count; ++i) {
        low = std::min(low, query_at(i)[j]);
        high = std::max(high, query_at(i)[j]);
      }
      corners_[j] = low, corners_[features_ + j] = high;
    }
  }

  const double* lower() const { return corners_.data(); }
  const double* upper() const { return corners_.data() + features_; }

 private:
  Index features_;
  Buffer<double> corners_;
};

// The sum from a query to the nearest point of each of a node's boxes. It takes the steps of a
// point's sum, and rounding is monotonic, so no point in the box has a smaller one.
class BoxSums {
 public:
  BoxSums() = default;

  template <class Metric>
  [[gnu::always_inline]] BoxSums(const Metric& metric, const neighbors::TreeNodes& nodes,
                                 Index node, const double* query) {
    for (auto& sum : sums_) sum = 0;
    const double* sides = nodes.boxes_of(node);
    for (Index j = 0; j < nodes.features; ++j, sides += 2 * kFanout) {
      const Batch<double> q(query[j]);
      for (Index b = 0; b < kBatches; ++b) {
        const auto above_lower = xsimd::max(q, load(sides + b * kWidth));
        const auto nearest = xsimd::min(above_lower, load(sides + kFanout + b * kWidth));
        sums_[b] = metric.add(sums_[b], nearest - q);
      }
    }
  }

  // Likewise no query in the hull has a smaller one.
  template <class Metric>
  BoxSums(const Metric& metric, const neighbors::TreeNodes& nodes, Index node, const Hull& hull) {
    for (auto& sum : sums_) sum = 0;
    const double* sides = nodes.boxes_of(node);
    for (Index j = 0; j < nodes.features; ++j, sides += 2 * kFanout) {
      for (Index b = 0; b < kBatches; ++b) {
        const auto above = load(sides + b * kWidth) - hull.upper()[j];
        const auto below = hull.lower()[j] - load(sides + kFanout + b * kWidth);
        sums_[b] = metric.add(sums_[b], xsimd::max(xsimd::max(above, below), Batch<double>(0)));
      }
    }
  }

  [[gnu::always_inline]] unsigned at_most(Batch<double> limit) const {
    unsigned children = 0;
    for (Index b = 0; b < kBatches; ++b) children |= (sums_[b] <= limit).mask() << b * kWidth;
    return children;
  }

  // The nearest of some children; any child if there are none.
  [[gnu::always_inline]] int nearest(unsigned children) const {
    Batch<double> least(kInfinity);
    for (Index b = 0; b < kBatches; ++b) {
      const auto chosen = Mask<double>::from_mask(children >> b * kWidth & low_bits(kWidth));
      least = xsimd::min(least, xsimd::select(chosen, sums_[b], Batch<double>(kInfinity)));
    }
    const unsigned best = at_most(minimum_in_all_lanes(least)) & children;
    return std::countr_zero(best | 1u << (kFanout - 1));
  }

 private:
  static constexpr Index kFanout = neighbors::kFanout;
  static constexpr Index kWidth = kLanes<double>, kBatches = kFanout / kWidth;
  static constexpr double kInfinity = neighbors::kInfinity;

  Batch<double> sums_[kBatches];
};

}  // namespace nearplane::NEARPLANE_ISA
