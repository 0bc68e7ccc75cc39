// Exact brute-force search of dense rows.
#pragma once

#include <optional>
#include <span>

#include "core/context.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/scan/answers.hpp"
#include "neighbors/scan/codes.hpp"
#include "neighbors/scan/rows.hpp"

namespace nearplane::neighbors {

struct DenseIndex {
  AnyMetric metric;
  DenseRows rows;
  RowList list;
  std::optional<Codes> codes;
};

// Confines each query to some cells, which are runs of positions.
struct Probes {
  std::span<const Index> cell_offsets;
  // Query i visits cells[query_offsets[i]] and so on. The likeliest should come first.
  std::span<const Index> query_offsets;
  std::span<const Index> cells;

  std::span<const Index> cells_of(Index query) const {
    return cells.subspan(query_offsets[query], query_offsets[query + 1] - query_offsets[query]);
  }
};

// What a search did, for all its queries together.
struct Work {
  Index coded = 0;   // Pairs compared by their codes,
  Index single = 0;  // in float32,
  Index full = 0;    // and in float64.
  Index listed = 0;  // Rows put on a shortlist.
  Index measured = 0;

  void operator+=(const Work& other) {
    coded += other.coded, single += other.single, full += other.full;
    listed += other.listed, measured += other.measured;
  }
};

// Answers every query from all listed rows, or from those of its probes.
Work search(Context& context, const DenseIndex& index, const DenseRows& queries,
            const std::optional<Probes>& probes, Answers& answers);

}  // namespace nearplane::neighbors
