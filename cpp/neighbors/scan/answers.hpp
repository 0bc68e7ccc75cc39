// What a search is asked, k neighbours or a radius, and where its answers go.
#pragma once

#include <span>
#include <vector>

#include "core/matrix.hpp"
#include "neighbors/collectors.hpp"
#include "neighbors/ragged.hpp"

namespace nearplane::neighbors {

class Answers {
 public:
  Answers(Matrix<double> distances, Matrix<Index> indices)
      : distances_(distances), indices_(indices) {}
  explicit Answers(std::span<const double> radii) : radii_(radii), within_(radii.size()) {}

  // Zero in a radius search.
  Index k() const { return indices_.cols; }

  void start(Collector& collector, Index query) const {
    k() > 0 ? collector.start_nearest(k()) : collector.start_within(radii_[query]);
  }

  // Threads may deliver different queries at once. Places left over get the index -1.
  void deliver(Collector& collector, Index query) {
    if (k() == 0) {
      const auto found = collector.by_index();
      return within_[query].assign(found.begin(), found.end());
    }
    const auto found = collector.by_distance();
    for (Index i = 0; i < k(); ++i) {
      const Neighbor neighbor = i < std::ssize(found) ? found[i] : Neighbor{kInfinity, -1};
      distances_(query, i) = neighbor.distance;
      indices_(query, i) = neighbor.index;
    }
  }

  // Ends a radius search.
  void move_matches(Context& context, const MakeRagged& allocate) {
    std::vector<Index> offsets{0};
    for (const auto& found : within_) offsets.push_back(offsets.back() + std::ssize(found));
    move_lists(context, within_, allocate(offsets));
  }

 private:
  Matrix<double> distances_;
  Matrix<Index> indices_;
  std::span<const double> radii_;
  std::vector<std::vector<Neighbor>> within_;
};

}  // namespace nearplane::neighbors
