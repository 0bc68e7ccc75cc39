#include "simd/code_kernels.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "simd/bytes.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

constexpr Index kWordLanes = kLanes<std::int32_t>;
// A tile of sums takes as many registers as the operands leave free.
constexpr Index kTileBatches = kWordLanes == 8 ? 2 : 4;
constexpr Index kGroupSize = kWordLanes == 16 ? 6 : kWordLanes == 8 || kRegisters == 32 ? 4 : 2;

struct Products {
  static Words start(const CodePanels& panels, Index row) {
    return -(load_words(panels.squared_norms + row) >> (kSignedShift + 1));
  }
  static Words add(Words sums, Words rows, Words query) { return add_products(sums, rows, query); }
};

struct BitMatches {
  static Words start(const CodePanels&, Index) { return Words{}; }
  static Words add(Words sums, Words rows, Words query) {
    return subtract_bytes(sums, differing_bits(rows, query));
  }
};

#if defined(__AVX512F__)
// The first processors with VNNI lack this instruction, so the compiler may not use it freely.
struct CountedBitMatches : BitMatches {
  static bool is_supported() { return __builtin_cpu_supports("avx512vpopcntdq"); }
  static Words add(Words sums, Words rows, Words query) {
    Words counts = rows ^ query;
    asm("vpopcntd %0, %0" : "+v"(counts));
    return sums - counts;
  }
};
#endif

struct ByteMatches {
  static Words start(const CodePanels&, Index) { return Words{}; }
  static Words add(Words sums, Words rows, Words query) {
    return subtract_bytes(sums, differing_bytes(rows, query));
  }
};

[[gnu::always_inline]] inline void store_tile(const Words (&sums)[kTileBatches], std::int32_t* to) {
  for (Index b = 0; b < kTileBatches; ++b) as_batch(sums[b]).store_unaligned(to + b * kWordLanes);
}

[[gnu::always_inline]] inline void list_tile_hits(const Words (&sums)[kTileBatches],
                                                  Index first_row, CodeQuery& query) {
  const Batch<std::int32_t> least(query.least_likeness);
  auto best = as_batch(sums[0]);
  for (Index b = 1; b < kTileBatches; ++b) best = xsimd::max(best, as_batch(sums[b]));
  if (xsimd::all(best < least)) [[likely]]
    return;

  alignas(64) std::int32_t likeness[kTileBatches * kWordLanes];
  store_tile(sums, likeness);
  std::uint64_t found = 0;
  for (Index b = 0; b < kTileBatches; ++b) {
    found |= (as_batch(sums[b]) >= least).mask() << (b * kWordLanes);
  }
  CodeHit* hit = query.hits + query.n_hits;
  do {
    const int lane = std::countr_zero(found);
    *hit++ = {likeness[lane], static_cast<std::int32_t>(first_row + lane)};
  } while (found &= found - 1);
  query.n_hits = hit - query.hits;
}

template <class Likeness, Index kQueries>
[[gnu::flatten]] void compare_group(const CodePanels panels, CodeQuery* queries) {
  const Index panel_size = panels.n_words * kPanelRows;
  const std::int32_t* query_words[kQueries];
  for (Index q = 0; q < kQueries; ++q) query_words[q] = queries[q].words;

  for (Index first = 0; first < panels.n_rows; first += kTileBatches * kWordLanes) {
    const std::int32_t* tile = panels.words + first * panels.n_words;
    Words sums[kQueries][kTileBatches];
    for (Index b = 0; b < kTileBatches; ++b) {
      const Words start = Likeness::start(panels, first + b * kWordLanes);
      for (Index q = 0; q < kQueries; ++q) sums[q][b] = start;
    }
    Index word = 0;
    do {
      Words rows[kTileBatches];
      for (Index b = 0; b < kTileBatches; ++b) {
        const Index row = b * kWordLanes;
        rows[b] =
            load_words(tile + row / kPanelRows * panel_size + word * kPanelRows + row % kPanelRows);
      }
#pragma GCC unroll 8
      for (Index q = 0; q < kQueries; ++q) {
        const Words query = Words{} + query_words[q][word];
        for (Index b = 0; b < kTileBatches; ++b) {
          sums[q][b] = Likeness::add(sums[q][b], rows[b], query);
        }
      }
    } while (++word < panels.n_words);
    if (queries[0].likeness == nullptr) {
#pragma GCC unroll 8
      for (Index q = 0; q < kQueries; ++q) list_tile_hits(sums[q], first, queries[q]);
    } else {
#pragma GCC unroll 8
      for (Index q = 0; q < kQueries; ++q) store_tile(sums[q], queries[q].likeness + first);
    }
  }
}

template <class Likeness>
void compare(const CodePanels& panels, CodeQuery* queries, Index n_queries) {
  Index q = 0;
  for (; q + kGroupSize <= n_queries; q += kGroupSize) {
    compare_group<Likeness, kGroupSize>(panels, queries + q);
  }
  for (; q + 2 <= n_queries; q += 2) compare_group<Likeness, 2>(panels, queries + q);
  if (q < n_queries) compare_group<Likeness, 1>(panels, queries + q);
}

void compare_bits(const CodePanels& panels, CodeQuery* queries, Index n_queries) {
#if defined(__AVX512F__)
  if (CountedBitMatches::is_supported()) {
    return compare<CountedBitMatches>(panels, queries, n_queries);
  }
#endif
  compare<BitMatches>(panels, queries, n_queries);
}

void list_hits(CodeQuery& query, Index n_rows) {
  for (Index first = 0; first < n_rows; first += kTileBatches * kWordLanes) {
    Words sums[kTileBatches];
    for (Index b = 0; b < kTileBatches; ++b) {
      sums[b] = load_words(query.likeness + first + b * kWordLanes);
    }
    list_tile_hits(sums, first, query);
  }
}

// The best k rows seldom share one of 6 k groups, so it is enough to bisect on the groups' maxima.
std::int32_t reached_by(const CodeQuery& query, Index n_rows, Index k, std::int32_t* maxima) {
  using Ints = Batch<std::int32_t>;
  const Index size = std::min(round_up(6 * k, kWordLanes), n_rows);
  Ints lowest(std::numeric_limits<std::int32_t>::max()), highest(kNoLikeness);
  for (Index i = 0; i < size; i += kWordLanes) {
    Ints best(kNoLikeness);
    for (Index j = i; j < n_rows; j += size) best = xsimd::max(best, load(query.likeness + j));
    best.store_unaligned(maxima + i);
    lowest = xsimd::select(best == kNoLikeness, lowest, xsimd::min(lowest, best));
    highest = xsimd::max(highest, best);
  }
  const auto count_from = [&](Index likeness) {
    Words count{};
    for (Index i = 0; i < size; i += kWordLanes) {
      count -= load_words(maxima + i) >= static_cast<std::int32_t>(likeness);
    }
    return xsimd::reduce_add(as_batch(count));
  };
  Index low = xsimd::reduce_min(lowest), high = Index{xsimd::reduce_max(highest)} + 1;
  if (count_from(low) < k) return kNoLikeness;
  while (high - low > 1) {
    const Index middle = (low + high) >> 1, count = count_from(middle);
    low = count >= k ? middle : low;
    high = count >= k ? high : middle;
    if (static_cast<std::uint64_t>(count - k) <= static_cast<std::uint64_t>(k / 8)) break;
  }
  return static_cast<std::int32_t>(low);
}

constexpr CodeKernels kCodeKernels{.group_size = kGroupSize,
                                   .query_shift = kSignedShift,
                                   .row_bias = kByteBias,
                                   .products = compare<Products>,
                                   .bit_matches = compare_bits,
                                   .byte_matches = compare<ByteMatches>,
                                   .reached_by = reached_by,
                                   .list_hits = list_hits};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kCodeKernels)
