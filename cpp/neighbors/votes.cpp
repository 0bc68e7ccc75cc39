#include "neighbors/votes.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>
#include <vector>

namespace nearplane::neighbors {
namespace {

// Calls vote(row, weight) for each neighbour of a query that has a say; returns the total weight.
template <class Vote>
[[gnu::always_inline]] inline double cast_votes(const Ballots& ballots, Index query,
                                                const Vote& vote) {
  const Index first = query * ballots.indices.cols;
  const auto row_at = [&](Index i) {
    const Index row = ballots.indices.data[i];
    if (row < 0 || row >= ballots.n_rows) require(false, "A neighbour's index is out of range.");
    return row;
  };
  if (!ballots.row_weights && !ballots.strengths && !ballots.distances) {
    for (Index i = first; i < first + ballots.k; ++i) vote(row_at(i), 1.0);
    return static_cast<double>(ballots.k);
  }
  double total = 0, nearest = -1;
  for (Index i = first; i < first + ballots.k; ++i) {
    const Index row = row_at(i);
    double weight = ballots.row_weights ? ballots.row_weights[row] : 1;
    if (weight == 0) continue;
    if (ballots.strengths) weight *= ballots.strengths[i];
    if (ballots.distances) {
      const double distance = ballots.distances[i];
      if (nearest < 0) nearest = distance;
      if (distance != nearest) weight *= nearest / distance;
    }
    vote(row, weight);
    total += weight;
  }
  return total;
}

[[gnu::always_inline]] inline Index checked_label(std::int32_t label, Index n_classes) {
  if (label < 0 || label >= n_classes) require(false, "A training label is out of range.");
  return label;
}

// The lowest of the candidates with the most votes. Their totals are left at zero.
template <class Classes>
Index take_winner(double* totals, const Classes& candidates) {
  // Non-negative doubles are in the order of their bits, which can be compared without branching.
  const auto total = [&](Index label) { return std::bit_cast<std::int64_t>(totals[label]); };
  std::int64_t most = std::numeric_limits<std::int64_t>::min();
  Index winner = 0;
  for (const Index label : candidates) {
    const bool leads = (total(label) > most) | ((total(label) == most) & (label < winner));
    most = std::max(most, total(label));
    winner += (label - winner) * leads;
    totals[label] = 0;
  }
  return winner;
}

Index queries_per_task(Index work_per_query) { return (1 << 14) / work_per_query + 1; }

}  // namespace

void winning_classes(Context& context, const Ballots& ballots, const std::int32_t* labels,
                     Index n_classes, std::span<Index> winners) {
  const Index task_size = std::max(queries_per_task(ballots.k), n_classes / ballots.k);
  context.parallel_blocks(ballots.indices.rows, task_size, [&](Index begin, Index end, int) {
    std::vector<double> totals(n_classes), weights(ballots.k);
    std::vector<Index> voted(ballots.k);
    for (Index query = begin; query < end; ++query) {
      Index count = 0;
      // Fetching all the labels before adding any lets their loads overlap.
      cast_votes(ballots, query, [&](Index row, double weight) {
        voted[count] = checked_label(labels[row], n_classes), weights[count++] = weight;
      });
      for (Index i = 0; i < count; ++i) totals[voted[i]] += weights[i];
      // With many classes, only those that got a vote are looked at.
      winners[query] = n_classes <= ballots.k
                           ? take_winner(totals.data(), std::views::iota(Index{0}, n_classes))
                           : take_winner(totals.data(), std::span(voted.data(), count));
    }
  });
}

void class_shares(Context& context, const Ballots& ballots, const std::int32_t* labels,
                  Matrix<double> shares) {
  const Index task_size = queries_per_task(ballots.k + shares.cols);
  context.parallel_blocks(shares.rows, task_size, [&](Index begin, Index end, int) {
    std::fill(shares.row(begin), shares.row(end), 0.0);
    for (Index query = begin; query < end; ++query) {
      double* share = shares.row(query);
      const double total = cast_votes(ballots, query, [&](Index row, double weight) {
        share[checked_label(labels[row], shares.cols)] += weight;
      });
      for (Index label = 0; label < shares.cols; ++label) share[label] /= total;
    }
  });
}

void mean_targets(Context& context, const Ballots& ballots, Matrix<const double> targets,
                  Matrix<double> means) {
  const Index task_size = queries_per_task(ballots.k * std::max<Index>(means.cols, 1));
  context.parallel_blocks(means.rows, task_size, [&](Index begin, Index end, int) {
    for (Index query = begin; query < end; ++query) {
      for (Index output = 0; output < means.cols; ++output) {
        double sum = 0;
        const double total = cast_votes(ballots, query, [&](Index row, double weight) {
          sum += weight * targets(row, output);
        });
        means(query, output) = sum / total;
      }
    }
  });
}

}  // namespace nearplane::neighbors
