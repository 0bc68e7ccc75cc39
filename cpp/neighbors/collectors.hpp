// The neighbours of one query, gathered in any order.
#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "core/matrix.hpp"
#include "core/select.hpp"
#include "neighbors/distance.hpp"

namespace nearplane::neighbors {

struct Neighbor {
  double distance;
  Index index;

  friend bool operator<(const Neighbor& a, const Neighbor& b) {
    if (a.distance == b.distance) [[unlikely]]
      return a.index < b.index;
    return a.distance < b.distance;
  }
};

// Keeps the first k neighbours in (distance, index) order, or all those within a radius. One
// collector serves many queries in turn and keeps its memory between them.
class Collector {
 public:
  void start_nearest(Index k) { start(k, kInfinity); }
  void start_within(double radius) { start(kUnlimited, radius); }

  // Only a neighbour that precedes this one is accepted. Until sift(), it may be beyond the k-th.
  const Neighbor& worst() const { return worst_; }
  double bound() const { return worst_.distance; }

  // Returns whether the neighbour was accepted.
  bool offer(double distance, Index index) {
    const Neighbor neighbor{distance, index};
    if (!(neighbor < worst_)) return false;
    if (k_ <= kMostInHeap && std::ssize(kept_) == k_) {
      replace_worst(neighbor);
      return true;
    }
    kept_.emplace_back() = neighbor;  // push_back would read it from the stack, and stall.
    if (const Index spare = std::ssize(kept_) - k_; spare == 0) {
      find_worst();
    } else if (spare > k_ / 2) {
      sift();
    }
    return true;
  }

  // Drops all but the first k.
  void sift() {
    if (std::ssize(kept_) <= k_) return;
    place_nth(std::span(kept_), k_ - 1);
    kept_.resize(k_);
    worst_ = kept_.back();
  }

  // Each of these two ends the query.
  std::span<const Neighbor> by_distance() {
    sift();
    kept_.size() < kFewestInBuckets ? std::sort(kept_.begin(), kept_.end()) : sort_in_buckets();
    return kept_;
  }
  std::span<const Neighbor> by_index() {
    sift();
    if (!std::ranges::is_sorted(kept_, {}, &Neighbor::index)) {
      std::ranges::sort(kept_, {}, &Neighbor::index);
    }
    return kept_;
  }

 private:
  static constexpr Index kUnlimited = std::numeric_limits<Index>::max();
  // Beyond this it is cheaper to let neighbours pile up, and to sift them now and then.
  static constexpr Index kMostInHeap = 32;
  static constexpr std::size_t kFewestInBuckets = 24;

  void start(Index k, double radius) {
    kept_.clear();
    k_ = k;
    worst_ = {radius, kUnlimited};
  }

  void find_worst() {
    if (k_ <= kMostInHeap) std::make_heap(kept_.begin(), kept_.end());
    worst_ = k_ <= kMostInHeap ? kept_.front() : *std::max_element(kept_.begin(), kept_.end());
  }

  void replace_worst(const Neighbor& neighbor) {
    Index hole = 0;
    for (Index child; (child = 2 * hole + 1) < k_; hole = child) {
      child += child + 1 < k_ && kept_[child] < kept_[child + 1];
      if (!(neighbor < kept_[child])) break;
      kept_[hole] = kept_[child];
    }
    kept_[hole] = neighbor;
    worst_ = kept_.front();
  }

  // Distances mostly spread smoothly, so buckets of equal width leave little to compare.
  void sort_in_buckets() {
    constexpr Index kMostInserted = 16;
    const Index size = std::ssize(kept_), n_buckets = size < (1 << 12) ? 2 * size : size;
    double lowest = kInfinity, highest = 0;
    for (const Neighbor& neighbor : kept_) {
      lowest = std::min(lowest, neighbor.distance);
      highest = std::max(highest, neighbor.distance);
    }
    const double density = (n_buckets - 1) / (highest - lowest);
    if (!(density > 0 && density < kInfinity)) return std::sort(kept_.begin(), kept_.end());
    const auto bucket = [&](const Neighbor& n) { return Index((n.distance - lowest) * density); };
    std::vector<Index> starts(n_buckets + 1);
    Index fullest = 0;
    for (const Neighbor& neighbor : kept_) fullest = std::max(fullest, ++starts[bucket(neighbor)]);
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const Neighbor& neighbor : std::vector(kept_))
      kept_[--starts[bucket(neighbor)]] = neighbor;
    for (Index i = 0; fullest > kMostInserted && i < n_buckets; ++i) {
      if (starts[i + 1] - starts[i] <= kMostInserted) continue;
      std::sort(kept_.begin() + starts[i], kept_.begin() + starts[i + 1]);
    }
    for (Index i = 1; i < size; ++i) {
      const Neighbor neighbor = kept_[i];
      Index hole = i;
      for (; hole > 0 && neighbor < kept_[hole - 1]; --hole) kept_[hole] = kept_[hole - 1];
      kept_[hole] = neighbor;
    }
  }

  std::vector<Neighbor> kept_;  // For a small k, a heap with the worst on top once it is full.
  Index k_ = 0;
  Neighbor worst_{};
};

}  // namespace nearplane::neighbors
