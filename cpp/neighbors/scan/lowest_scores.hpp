// The k-th lowest of a stream of scores.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/matrix.hpp"
#include "core/select.hpp"
#include "neighbors/distance.hpp"

namespace nearplane::neighbors {

class LowestScores {
 public:
  // With k = 0 no score is followed.
  void start(Index k) {
    k_ = k;
    scores_.assign(k <= kMostSorted ? k : 0, kInfinity);
    kth_ = k > 0 ? kInfinity : -kInfinity;
  }

  Index k() const { return k_; }
  // Infinite until there are k scores. It may be too high until they are sifted.
  double kth() const { return k_ > 0 ? kth_ : kInfinity; }

  void add(double score) {
    if (!(score < kth_)) return;
    if (k_ > kMostSorted) return scores_.push_back(score);
    double* sorted = scores_.data();
    for (Index i = 0; i < k_ - 1; ++i) {
      const double kept = sorted[i];
      sorted[i] = std::min(kept, score);
      score = std::max(kept, score);
    }
    kth_ = sorted[k_ - 1] = score;
  }

  // Brings kth() up to date, unless fewer than `least_new` scores could lower it.
  void sift(Index least_new = 1) {
    if (k_ <= kMostSorted || std::ssize(scores_) < k_ + (kth_ < kInfinity ? least_new : 0)) return;
    place_nth(std::span(scores_), k_ - 1);
    scores_.resize(k_);
    kth_ = scores_.back();
  }

 private:
  // Up to this many are kept in order, by a pass without branches.
  static constexpr Index kMostSorted = 24;

  std::vector<double> scores_;
  Index k_ = 0;
  double kth_ = kInfinity;
};

}  // namespace nearplane::neighbors
