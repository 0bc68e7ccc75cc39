#include "svm/working_set.hpp"

#include <algorithm>

namespace nearplane::svm {

Index WorkingSets::size_for(const Variables& variables) {
  return std::clamp<Index>(2 * variables.n_free(), 1024, kLargestBlock);
}

// The latest violators that ended up free stay for one more round, since they would be the next
// violators otherwise.
Ids WorkingSets::next(const Variables& variables, const Extremes& worst) {
  const Index size = size_for(variables);
  chosen_ = violators_;
  std::erase_if(chosen_, [&](Index i) { return !variables[i].is_free(); });
  chosen_.resize(std::min(std::ssize(chosen_), size / 2));
  choose_violators(variables, worst, size - std::ssize(chosen_) - 2);
  chosen_.insert(chosen_.end(), violators_.begin(), violators_.end());
  chosen_.insert(chosen_.end(), {worst.top_at, worst.bottom_at});
  sort_distinct(chosen_);
  return chosen_;
}

// The very worst violators are neighbours, and moving a few of them settles the rest. Those of
// every few rows are more diverse, so that more of them move and fewer rounds are needed.
void WorkingSets::choose_violators(const Variables& variables, const Extremes& worst, Index count) {
  const Index stride = std::clamp<Index>(variables.size() / (3 * size_for(variables)), 1, 8);
  const Index first = round_++ % stride, candidates = ceil_div(variables.size() - first, stride);
  const auto rising = [&](Index k) { return variables.up_score(first + k * stride); };
  const auto falling = [&](Index k) { return -variables.down_score(first + k * stride); };
  violators_.clear();
  append_largest(candidates, count / 2, worst.bottom, rising, violators_);
  append_largest(candidates, count / 2, -worst.top, falling, violators_);
  for (Index& k : violators_) k = first + k * stride;
}

std::vector<Index> few_unsettled(const Variables& variables, const Extremes& worst) {
  const Index most = variables.size() / 2;
  std::vector<Index> unsettled(most + 1);
  Index count = 0;
  for (Index i = 0; i < variables.size() && count <= most; ++i) {
    unsettled[count] = i;
    count += (variables.up_score(i) > worst.bottom) | (variables.down_score(i) < worst.top);
  }
  unsettled.resize(count <= most ? count : 0);
  return unsettled;
}

}  // namespace nearplane::svm
