// Comparing a few queries with many rows, all encoded as bytes or bits.
//
// Codes are stored in panels of 16 rows. A panel holds the first four bytes of each of its rows,
// then the next four, and so on. The layout is the same on every instruction set.
#pragma once

#include <cstdint>
#include <limits>

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

inline constexpr Index kPanelRows = 16;
// A comparison starts at a panel and may read this many rows from there.
inline constexpr Index kTileRows = 64;

inline constexpr std::int32_t kNoLikeness = std::numeric_limits<std::int32_t>::min();

struct CodeHit {
  std::int32_t likeness;
  std::int32_t row;  // Counted from the first row compared.
};

// Where products of bytes are summed in 16 bits, this many words are summed before widening.
inline constexpr Index kRunWords = 6;

struct CodeQuery {
  const std::int32_t* words;
  // For `products` only: what the codes were divided by, and what `prepare_runs` wrote.
  std::int32_t divisor;
  const std::int32_t* run_starts;
  std::int32_t least_likeness;
  CodeHit* hits;  // Needs room for every row compared, rounded up to kTileRows.
  Index n_hits;
  // If not null, a comparison lists no hits and writes every row's likeness here, with like room.
  std::int32_t* likeness;
};

struct CodePanels {
  const std::int32_t* words;
  const std::int32_t* squared_norms;  // For `products` only.
  Index n_words;                      // Of one row.
  Index n_rows;
};

// Each comparison lists the rows whose likeness to a query is at least its least_likeness.
using CompareCodes = void (*)(const CodePanels& panels, CodeQuery* queries, Index n_queries);

struct CodeKernels {
  // How many queries a comparison handles at full speed.
  Index group_size;
  // Writes a word for each run of a query for `products`, and returns the divisor that seems to
  // suit it best. If that is larger than `divisor`, sums could overflow with the present codes.
  int (*prepare_runs)(const std::int32_t* words, Index n_words, int divisor,
                      std::int32_t* run_starts);
  int row_bias;
  // Likeness is (row - row_bias) . query * divisor - (squared_norm >> 1).
  CompareCodes products;
  // Likeness is minus the number of bits, or of bytes, that differ.
  CompareCodes bit_matches;
  CompareCodes byte_matches;

  // These two read a query's `likeness`, for a number of rows that is a multiple of kTileRows.
  // The first returns a likeness that k rows reach, and usually not many more. It takes rows of
  // kNoLikeness for absent, and `scratch` needs room for every row.
  std::int32_t (*reached_by)(const CodeQuery& query, Index n_rows, Index k, std::int32_t* scratch);
  void (*list_hits)(CodeQuery& query, Index n_rows);
};

}  // namespace nearplane
