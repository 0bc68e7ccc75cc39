#include "neighbors/votes.hpp"

#include <algorithm>
#include <vector>

namespace nearplane::neighbors {
namespace {

// Calls vote(row, weight) for each neighbour of a query that has a say; returns the total weight.
template <class Vote>
double cast_votes(const Ballots& ballots, Index query, const Vote& vote) {
  const Index first = query * ballots.indices.cols;
  double total = 0, nearest = -1;
  for (Index i = first; i < first + ballots.k; ++i) {
    const Index row = ballots.indices.data[i];
    require(row >= 0 && row < ballots.n_rows, "A neighbour's index is out of range.");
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

Index checked_label(std::int32_t label, Index n_classes) {
  require(label >= 0 && label < n_classes, "A training label is out of range.");
  return label;
}

Index queries_per_task(Index work_per_query) { return (1 << 14) / work_per_query + 1; }

}  // namespace

void winning_classes(Context& context, const Ballots& ballots, const std::int32_t* labels,
                     Index n_classes, std::span<Index> winners) {
  const Index task_size = std::max(queries_per_task(ballots.k), n_classes / ballots.k);
  context.parallel_blocks(ballots.indices.rows, task_size, [&](Index begin, Index end, int) {
    std::vector<double> totals(n_classes);
    std::vector<Index> voted(ballots.k);
    for (Index query = begin; query < end; ++query) {
      Index count = 0;
      cast_votes(ballots, query, [&](Index row, double weight) {
        totals[voted[count++] = checked_label(labels[row], n_classes)] += weight;
      });
      // Only the classes that got a vote are looked at, so many classes cost nothing.
      double most = 0;
      for (Index i = 0; i < count; ++i) most = std::max(most, totals[voted[i]]);
      Index winner = n_classes - 1;
      for (Index i = 0; i < count; ++i) {
        winner = std::min(winner, voted[i] + n_classes * (totals[voted[i]] != most));
      }
      for (Index i = 0; i < count; ++i) totals[voted[i]] = 0;
      winners[query] = winner;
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
