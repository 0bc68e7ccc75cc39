// Selecting a few smallest distances without branching on them. For *_kernels.cpp only.
#pragma once

#include <algorithm>
#include <array>

#include "simd/bit_masks.hpp"
#include "simd/target.hpp"
#include "simd/tree_search_kernels.hpp"

namespace nearplane::NEARPLANE_ISA {

// The k nearest so far, sorted in vector registers. A heap mispredicts a branch or two for each
// candidate, which costs more than shifting the whole list.
template <Index kCapacity>
class ShortList final : public neighbors::NearestSink {
 public:
  explicit ShortList(Index k) : k_(k) { clear(); }

  double absorb(const double* distances, const std::int32_t* rows, Index count) override {
    Lanes kept_distances[kBatches], kept_rows[kBatches];
    for (Index b = 0; b < kBatches; ++b) {
      kept_distances[b] = load(distances_ + b * kWidth);
      kept_rows[b] = load(rows_ + b * kWidth);
    }
    for (Index i = 0; i < count; ++i) {
      const Lanes distance(distances[i]), row(static_cast<double>(rows[i]));
      // A lane that moves takes its left neighbour if that moves too, and otherwise the new entry.
      Lanes left_distances = distance, left_rows = row;
#pragma GCC unroll 32
      for (Index b = 0; b < kBatches; ++b) {
        Lanes &old_distances = kept_distances[b], &old_rows = kept_rows[b];
        const auto moves =
            (distance < old_distances) | ((distance == old_distances) & (row < old_rows));
        const Lanes next_distances = xsimd::max(distance, old_distances);
        const Lanes next_rows = xsimd::select(moves, old_rows, row);
        old_distances = xsimd::min(old_distances, shift_in(left_distances, next_distances));
        old_rows = xsimd::select(moves, shift_in(left_rows, next_rows), old_rows);
        left_distances = next_distances, left_rows = next_rows;
      }
    }
    for (Index b = 0; b < kBatches; ++b) {
      kept_distances[b].store_aligned(distances_ + b * kWidth);
      kept_rows[b].store_aligned(rows_ + b * kWidth);
    }
    return distances_[k_ - 1];
  }

  void drain(double* distances, Index* indices) override {
    require(rows_[k_ - 1] != kNoRow, neighbors::kDamagedTree);
    for (Index i = 0; i < k_; ++i) {
      distances[i] = distances_[i];
      indices[i] = static_cast<Index>(rows_[i]);
    }
    clear();
  }

 private:
  using Lanes = Batch<double>;
  static constexpr Index kWidth = kLanes<double>;
  static constexpr Index kBatches = ceil_div(kCapacity, kWidth);
  static constexpr double kNoRow = 0x1p31;

  struct OneLaneRight {
    static constexpr std::uint64_t get(std::size_t lane, std::size_t size) {
      return lane + size - 1;
    }
  };

  // The last lane of `left`, then all but the last of `right`.
  static Lanes shift_in(Lanes left, Lanes right) {
    return xsimd::shuffle(left, right,
                          xsimd::make_batch_constant<std::uint64_t, OneLaneRight, Arch>());
  }

  void clear() {
    std::ranges::fill(distances_, neighbors::kInfinity);
    std::ranges::fill(rows_, kNoRow);
  }

  alignas(64) double distances_[kBatches * kWidth];
  // As doubles, because SSE2 cannot compare 64-bit integers.
  alignas(64) double rows_[kBatches * kWidth];
  Index k_;
};

// A value that at least k of the first `size` of 64 values do not exceed, and few more than k:
// the k-th smallest among the minima of kGroups interleaved groups.
template <Index kGroups>
double rough_kth_smallest(const double* values, Index size, Index k) {
  constexpr Index kWidth = kLanes<double>, kBatches = kGroups / kWidth;
  static constexpr auto kPositions = [] {
    std::array<double, kWordBits> positions{};
    for (int i = 0; i < kWordBits; ++i) positions[i] = i;
    return positions;
  }();
  const Batch<double> infinity(neighbors::kInfinity);
  Batch<double> minima[kBatches], ranks[kBatches];
  alignas(64) double stored[kGroups];
  for (Index b = 0; b < kBatches; ++b) {
    minima[b] = infinity, ranks[b] = 0;
    for (Index i = b * kWidth; i < kWordBits; i += kGroups) {
      const auto is_used = load(kPositions.data() + i) < static_cast<double>(size);
      minima[b] = xsimd::min(minima[b], xsimd::select(is_used, load(values + i), infinity));
    }
    minima[b].store_aligned(stored + b * kWidth);
  }
  for (const double minimum : stored) {
    for (Index b = 0; b < kBatches; ++b) {
      ranks[b] += xsimd::select(minimum <= minima[b], Batch<double>(1), Batch<double>(0));
    }
  }
  Batch<double> kth = infinity;
  for (Index b = 0; b < kBatches; ++b) {
    kth = xsimd::min(kth, xsimd::select(ranks[b] >= static_cast<double>(k), minima[b], infinity));
  }
  return xsimd::reduce_min(kth);
}

}  // namespace nearplane::NEARPLANE_ISA
