// The neighbours of one query, gathered in any order.
#pragma once

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "core/matrix.hpp"
#include "neighbors/distance.hpp"

namespace nearplane::neighbors {

struct Neighbor {
  double distance;
  Index index;

  friend bool operator<(const Neighbor& a, const Neighbor& b) {
    return a.distance < b.distance || (a.distance == b.distance && a.index < b.index);
  }
};

// Keeps the first k neighbours in (distance, index) order, or all those within a radius. One
// collector serves many queries in turn and keeps its memory between them.
class Collector {
 public:
  void start_nearest(Index k) { start(k, kInfinity); }
  void start_within(double radius) { start(kUnlimited, radius); }

  // Only a neighbour that precedes this one is accepted.
  const Neighbor& worst() const { return worst_; }
  double bound() const { return worst_.distance; }

  // Returns whether the neighbour was accepted.
  bool offer(double distance, Index index) {
    const Neighbor neighbor{distance, index};
    if (!(neighbor < worst_)) return false;
    if (std::ssize(kept_) == capacity_) {
      replace_worst(neighbor);
    } else {
      kept_.push_back(neighbor);
      if (std::ssize(kept_) < capacity_) return true;
      std::make_heap(kept_.begin(), kept_.end());
    }
    worst_ = kept_.front();
    return true;
  }

  // Each of these two ends the query.
  std::span<const Neighbor> by_distance() {
    kept_.size() < kFewestInBuckets ? std::sort(kept_.begin(), kept_.end()) : sort_in_buckets();
    return kept_;
  }
  std::span<const Neighbor> by_index() {
    if (!std::ranges::is_sorted(kept_, {}, &Neighbor::index)) {
      std::ranges::sort(kept_, {}, &Neighbor::index);
    }
    return kept_;
  }

 private:
  static constexpr Index kUnlimited = std::numeric_limits<Index>::max();

  static constexpr std::size_t kFewestInBuckets = 64;

  void start(Index capacity, double radius) {
    kept_.clear();
    capacity_ = capacity;
    worst_ = {radius, kUnlimited};
  }

  void replace_worst(const Neighbor& neighbor) {
    Index hole = 0;
    for (Index child; (child = 2 * hole + 1) < capacity_; hole = child) {
      child += child + 1 < capacity_ && kept_[child] < kept_[child + 1];
      if (!(neighbor < kept_[child])) break;
      kept_[hole] = kept_[child];
    }
    kept_[hole] = neighbor;
  }

  // Distances mostly spread smoothly, so buckets of equal width leave little to compare.
  void sort_in_buckets() {
    const auto [nearest, furthest] = std::ranges::minmax(kept_, {}, &Neighbor::distance);
    const double lowest = nearest.distance;
    const double density = (kept_.size() - 1) / (furthest.distance - lowest);
    if (!(density > 0 && density < kInfinity)) return std::sort(kept_.begin(), kept_.end());
    const auto bucket = [&](const Neighbor& n) { return Index((n.distance - lowest) * density); };
    std::vector<Index> starts(kept_.size() + 1);
    for (const Neighbor& neighbor : kept_) ++starts[bucket(neighbor)];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const Neighbor& neighbor : std::vector(kept_))
      kept_[--starts[bucket(neighbor)]] = neighbor;
    for (std::size_t i = 0; i < kept_.size(); ++i) {
      if (starts[i + 1] - starts[i] > 1) {
        std::sort(kept_.begin() + starts[i], kept_.begin() + starts[i + 1]);
      }
    }
  }

  std::vector<Neighbor> kept_;  // A heap with the worst on top, once it is full.
  Index capacity_ = 0;
  Neighbor worst_{};
};

}  // namespace nearplane::neighbors
