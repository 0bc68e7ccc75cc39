// The rows that may be neighbours of one query, judged by rough scores.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "core/matrix.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/scan/lowest_scores.hpp"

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
    lowest_.start(k);
    limit_ = pruned_at_ = limit;
    thinned_ = false;
  }

  double limit() const { return limit_; }
  Index k() const { return lowest_.k(); }
  double kth_score() {
    lowest_.sift();
    return lowest_.kth();
  }
  // No lower than kth_score(), and cheaper for a large k.
  double recent_kth_score() {
    lowest_.sift(k() / 4);
    return lowest_.kth();
  }
  // Whether it follows scores and has yet to see k of them.
  bool is_short() const { return k() > 0 && lowest_.kth() == kInfinity; }
  Index size() const { return std::ssize(candidates_); }
  // Whether the limit is lower than was asked for, to save room.
  bool is_thinned() const { return thinned_; }

  void add(double score, Index position) {
    candidates_.emplace_back() = {score, position};
    lowest_.add(score);
  }

  void lower_limit(double limit) {
    if (limit > limit_) return;
    limit_ = limit;
    thinned_ = false;
  }

  // Forgets the candidates that the limit has since excluded.
  void prune() {
    if (std::exchange(pruned_at_, limit_) == limit_) return;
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
    if (score >= pruned_at_) {
      taken.clear();
      return taken.swap(candidates_);
    }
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
  std::vector<Candidate> candidates_;
  LowestScores lowest_;
  double limit_ = kInfinity;
  double pruned_at_ = kInfinity;  // No candidate has a higher score.
  bool thinned_ = false;
};

}  // namespace nearplane::neighbors
