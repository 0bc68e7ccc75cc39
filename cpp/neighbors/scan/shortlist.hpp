// The rows that may be neighbours of one query, judged by rough scores.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/matrix.hpp"
#include "neighbors/distance.hpp"

namespace nearplane::neighbors {

struct Candidate {
  double score;
  Index position;
};

// Holds every row offered whose score is within limit(), and follows the k-th lowest score.
class Shortlist {
 public:
  // With k = 0 no score is followed.
  void start(Index k, double limit) {
    candidates_.clear();
    lowest_.assign(k, kInfinity);
    limit_ = limit;
    thinned_ = false;
  }

  double limit() const { return limit_; }
  double kth_score() const { return lowest_.empty() ? kInfinity : lowest_.front(); }
  Index k() const { return std::ssize(lowest_); }
  // Whether it follows scores and has yet to see k of them.
  bool is_short() const { return k() > 0 && kth_score() == kInfinity; }
  Index size() const { return std::ssize(candidates_); }
  // Whether the limit is lower than was asked for, to save room.
  bool is_thinned() const { return thinned_; }

  void add(double score, Index position) {
    candidates_.push_back({score, position});
    if (k() > 0 && score < lowest_.front()) follow(score);
  }

  void lower_limit(double limit) {
    if (limit > limit_) return;
    limit_ = limit;
    thinned_ = false;
  }

  // Forgets the candidates that the limit has since excluded.
  void prune() {
    auto kept = candidates_.begin();
    for (const Candidate candidate : candidates_) {
      *kept = candidate;
      kept += candidate.score <= limit_;
    }
    candidates_.erase(kept, candidates_.end());
  }

  // Lowers the limit until `room` candidates are left at most.
  void thin(Index room) {
    std::ranges::nth_element(candidates_, candidates_.begin() + room, {}, &Candidate::score);
    limit_ = std::nextafter(candidates_[room].score, -kInfinity);
    thinned_ = true;
    prune();
  }

  // Moves the candidates with a score up to `score` into `taken`.
  void take_up_to(double score, std::vector<Candidate>& taken) {
    taken.resize(candidates_.size());
    auto kept = candidates_.begin(), moved = taken.begin();
    for (const Candidate candidate : candidates_) {
      *kept = *moved = candidate;
      moved += candidate.score <= score;
      kept += !(candidate.score <= score);
    }
    candidates_.erase(kept, candidates_.end());
    taken.erase(moved, taken.end());
  }

 private:
  // Up to this many, a pass without branches beats a heap.
  static constexpr Index kMostSorted = 24;

  void follow(double score) {
    double* lowest = lowest_.data();
    const Index size = k();
    if (size <= kMostSorted) {
      for (Index i = size - 1; i > 0; --i) {
        const double kept = lowest[i];
        lowest[i] = std::min(kept, score);
        score = std::max(kept, score);
      }
      lowest[0] = score;
      return;
    }
    Index hole = 0;
    for (Index child; (child = 2 * hole + 1) < size; hole = child) {
      child += child + 1 < size && lowest[child] < lowest[child + 1];
      if (score >= lowest[child]) break;
      lowest[hole] = lowest[child];
    }
    lowest[hole] = score;
  }

  std::vector<Candidate> candidates_;
  std::vector<double> lowest_;  // The k lowest scores, highest first: sorted, or as a heap.
  double limit_ = kInfinity;
  bool thinned_ = false;
};

}  // namespace nearplane::neighbors
