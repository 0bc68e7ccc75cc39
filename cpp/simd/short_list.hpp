// Selecting a few smallest distances without branching on them. For *_kernels.cpp only.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "neighbors/collectors.hpp"
#include "simd/bit_masks.hpp"
#include "simd/box_sums.hpp"
#include "simd/target.hpp"
#include "simd/tree_search_kernels.hpp"

namespace nearplane::NEARPLANE_ISA {

// The k nearest so far. A heap mispredicts a branch or two for each candidate, which costs more
// than shifting a whole sorted list in vector registers.
//
// The list holds one key for each: the leading bits of its distance, then its row, then its place
// in a log of the exact values. Keys order equal distances rightly, and distances that differ
// only in the bits left out are rare and put right from the log.
template <Index kBatches>
class ShortList final : public neighbors::NearestSink {
 public:
  ShortList(Index k, Index n_rows)
      : k_(k), tail_(low_bits(kSlotBits + std::bit_width(static_cast<std::uint64_t>(n_rows)))) {
    clear();
  }

  double absorb(const double* distances, const std::int32_t* rows, Index count) override {
    if (logged_ + count > kLogSize) [[unlikely]]
      keep_exact_nearest();
    insert(distances, rows, count);
    return bound();
  }

  void drain(double* distances, Index* indices) override {
    neighbors::require_intact(logged_ >= k_);
    if (!write(distances, indices)) [[unlikely]] {
      keep_exact_nearest();
      std::copy_n(log_distances_, k_, distances);
      std::copy_n(log_rows_, k_, indices);
    }
    clear();
  }

 private:
  using Lanes = Batch<double>;
  static constexpr Index kWidth = kLanes<double>, kCapacity = kBatches * kWidth;
  static constexpr int kSlotBits = 9;
  static constexpr Index kLogSize = Index{1} << kSlotBits;
  // Keys are compared as doubles, because SSE2 and AVX2 have no 64-bit integer minimum. Halved
  // and offset, the bits of any distance are those of a normal number.
  static constexpr std::uint64_t kKeyOffset = std::uint64_t{1} << 52;
  static constexpr auto kInfinityBits = std::bit_cast<std::uint64_t>(neighbors::kInfinity);

  struct OneLaneRight {
    static constexpr std::uint64_t get(std::size_t lane, std::size_t size) {
      return lane + size - 1;
    }
  };

  std::uint64_t key(Index place) const { return std::bit_cast<std::uint64_t>(keys_[place]); }
  // The largest key whose distance may equal the k-th.
  std::uint64_t last_tied_key() const { return key(k_ - 1) | tail_; }

  [[gnu::always_inline]] void insert(const double* distances, const std::int32_t* rows,
                                     Index count) {
    constexpr auto kShift = xsimd::make_batch_constant<std::uint64_t, OneLaneRight, Arch>();
    Lanes keys[kBatches];
    for (Index b = 0; b < kBatches; ++b) keys[b] = load(keys_ + b * kWidth);
    const std::uint64_t tail = tail_, first = logged_;
    logged_ += count;
    for (Index i = 0; i < count; ++i) {
      const std::uint64_t slot = first + i;
      const std::uint64_t head = std::bit_cast<std::uint64_t>(distances[i]) / 2 + kKeyOffset;
      const std::uint64_t row = static_cast<std::uint32_t>(rows[i]);
      const Lanes fresh(std::bit_cast<double>((head & ~tail) | row << kSlotBits | slot));
      log_distances_[slot] = distances[i], log_rows_[slot] = rows[i];
      // A lane keeps its key, or takes the new one or its left neighbour's: the middle of the
      // three.
      Lanes left = fresh;
#pragma GCC unroll 32
      for (Index b = 0; b < kBatches; ++b) {
        const Lanes larger = xsimd::max(fresh, keys[b]);
        keys[b] = xsimd::min(keys[b], xsimd::shuffle(left, larger, kShift));
        left = larger;
      }
    }
    for (Index b = 0; b < kBatches; ++b) keys[b].store_aligned(keys_ + b * kWidth);
  }

  // Writes the first k in the order of their keys, and returns whether that is the exact answer.
  bool write(double* distances, Index* indices) const {
    bool is_sorted = true;
    double last = 0;
    for (Index i = 0, k = k_; i < k; ++i) {
      const Index slot = key(i) % kLogSize;
      is_sorted &= log_distances_[slot] >= last;
      distances[i] = last = log_distances_[slot];
      indices[i] = log_rows_[slot];
    }
    if (key(k_) > last_tied_key()) return is_sorted;
    const auto is_nearer = [last](double distance) { return distance < last; };
    return is_sorted && std::count_if(distances, distances + k_, is_nearer) ==
                            std::count_if(log_distances_, log_distances_ + logged_, is_nearer);
  }

  // Cuts the log down to its k nearest, in exact order.
  [[gnu::noinline]] void keep_exact_nearest() {
    neighbors::Neighbor kept[kLogSize];
    const double limit = bound();
    Index count = 0;
    for (Index slot = 0; slot < logged_; ++slot) {
      kept[count] = {log_distances_[slot], log_rows_[slot]};
      count += log_distances_[slot] <= limit;
    }
    neighbors::require_intact(count >= k_);
    if (count > 2 * k_) {
      std::nth_element(kept, kept + k_, kept + count);
      count = k_;
    }
    std::sort(kept, kept + count);
    clear();
    for (Index i = 0; i < k_; ++i) {
      const auto row = static_cast<std::int32_t>(kept[i].index);
      insert(&kept[i].distance, &row, 1);
    }
  }

  // No neighbour further than this can be among the k nearest.
  double bound() const {
    const std::uint64_t half = last_tied_key() - kKeyOffset;
    return std::bit_cast<double>(half >= kInfinityBits / 2 ? kInfinityBits : 2 * half + 1);
  }

  void clear() {
    std::fill_n(keys_, kCapacity, neighbors::kInfinity);
    logged_ = 0;
  }

  // The zero after the list stands for keys that fell off it, any of which may tie.
  alignas(64) double keys_[kCapacity + 1] = {};
  double log_distances_[kLogSize];
  std::int32_t log_rows_[kLogSize];
  Index logged_ = 0;
  const Index k_;
  const std::uint64_t tail_;  // The bits of a key that hold its row and slot.
};

// A value that at least k of the first `size` of 64 values do not exceed, and few more than k:
// the k-th smallest among the minima of kGroups interleaved groups.
template <Index kGroups>
Batch<double> rough_kth_smallest(const double* values, Index size, Index k) {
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
  if (k == 1) {
    for (Index b = 1; b < kBatches; ++b) minima[0] = xsimd::min(minima[0], minima[b]);
    return minimum_in_all_lanes(minima[0]);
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
  return minimum_in_all_lanes(kth);
}

}  // namespace nearplane::NEARPLANE_ISA
