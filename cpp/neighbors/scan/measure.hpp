// Deciding distances for lists of rows.
#pragma once

#include <span>
#include <vector>

#include "core/context.hpp"
#include "neighbors/scan/dense_search.hpp"
#include "neighbors/scan/shortlist.hpp"

namespace nearplane::neighbors {

// Offers each candidate to `found` at its deciding distance from `query`, which is already scaled.
// `were_far` is a hint for the cosine metric, passed from one call to the next.
void measure(Context& context, const DenseIndex& index, const double* query,
             std::span<const Candidate> candidates, Collector& found, bool& were_far);

// The same for the candidates of an exact sweep. It leaves those that still have to be measured.
void finish_scores(const DenseIndex& index, const double* query, std::vector<Candidate>& candidates,
                   Collector& found);

// The inverse_norm of each row.
void inverse_norms(Context& context, const DenseRows& rows, std::span<double> scales);

template <class T>
void inverse_norms(Context& context, const Csr<T>& rows, std::span<double> scales) {
  context.parallel_blocks(rows.rows, 1024, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      scales[i] = inverse_norm(rows.row(i).values, rows.row(i).size);
    }
  });
}

}  // namespace nearplane::neighbors
