#include "simd/code_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <type_traits>

#include "simd/bytes.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

constexpr Index kWordLanes = kLanes<std::int32_t>;
// A tile of sums takes as many registers as the operands leave free.
struct Tile {
  static constexpr Index kBatches = 4, kQueries = kWordLanes == 16 ? 6 : kRegisters == 32 ? 4 : 2;
};

// A likeness adds each word to a partial sum, and closes that into the whole after kRun words.
// With no runs, the partial sum is the whole.
struct NoRuns : Tile {
  [[maybe_unused]] static constexpr Index kRun = 0;
};

#if defined(__AVX2__) && !defined(__AVX512F__)

// Widening a sum takes a multiplication, as forming it does, so it is done once a run. Each half
// of a lane starts at -128 times the sum of its query codes, which leaves it products with signed
// rows. Those fit if the sizes of the codes add up to kMostInHalf at most.
struct Products {
  static constexpr Index kRun = kRunWords;
  // These are so quick that wider tiles wait for their rows.
  static constexpr Index kBatches = 2, kQueries = 4;
  static constexpr int kBias = 128, kLeastDivisor = 2, kMostInHalf = 255;

  static Halves open(const CodeQuery& query, Index run) {
    return Halves(Words{} + query.run_starts[run]);
  }
  static Halves add(Halves sums, Words rows, Words query) { return add_pairs(sums, rows, query); }
  static Words close(Words sums, Halves run, const CodeQuery& query) {
    return add_halves(sums, run, query.divisor);
  }

  static int prepare(const std::int32_t* words, Index n_words, int divisor, std::int32_t* starts) {
    // No half comes near carrying into the next, so both are summed as one word.
    const auto totals = [](Words bytes) {
      const auto pairs = Words(add_pairs(Halves{}, bytes, Words{} + 0x01010101));
      return std::bit_cast<std::array<std::uint16_t, 2>>(xsimd::reduce_add(as_batch(pairs)));
    };
    int largest = 0;
    for (Index first = 0; first < n_words; first += kRun) {
      const auto count = static_cast<std::int32_t>(std::min(kRun, n_words - first));
      const Words is_present = Words{0, 1, 2, 3, 4, 5, 6, 7} < count;
      const Register codes = _mm256_maskload_epi32(words + first, Register(is_present));
      const auto sizes = totals(Words(_mm256_abs_epi8(codes)));
      largest = std::max<int>({largest, sizes[0], sizes[1]});
      // Making the 16 codes unsigned adds 2048 to their sum, and 128 times that wraps to zero.
      auto sums = totals(Words(codes) ^ static_cast<std::int32_t>(0x80808080));
      for (std::uint16_t& sum : sums) sum *= -128;
      starts[first / kRun] = std::bit_cast<std::int32_t>(sums);
    }
    // Eight always suffices. Unlike five to seven, it keeps a background of blank pixels exact.
    const int needed = ceil_div(largest * divisor, kMostInHalf);
    return needed <= 4 ? std::max(needed, kLeastDivisor) : 8;
  }
};
static_assert(2 * Products::kRun * 128 / 8 <= Products::kMostInHalf);

#else

struct Products : NoRuns {
  static constexpr int kBias = kByteBias;

  static Words add(Words sums, Words rows, Words query) { return add_products(sums, rows, query); }
  static int prepare(const std::int32_t*, Index, int, std::int32_t*) { return 1; }
};

#endif

// Counts are kept in bytes for as long as they stay below 128.
struct ByteCounts : Tile {
  static Words open(const CodeQuery&, Index) { return Words{}; }
  static Words close(Words sums, Words run, const CodeQuery&) { return subtract_bytes(sums, run); }
};

struct BitMatches : ByteCounts {
  static constexpr Index kRun = 15;
  static Words add(Words run, Words rows, Words query) { return run + differing_bits(rows, query); }
};

struct ByteMatches : ByteCounts {
  static constexpr Index kRun = 127;
  static Words add(Words run, Words rows, Words query) {
    return run + differing_bytes(rows, query);
  }
};

#if defined(__AVX512F__)
// The first processors with VNNI lack this instruction, so the compiler may not use it freely.
struct CountedBitMatches : NoRuns {
  static bool is_supported() { return __builtin_cpu_supports("avx512vpopcntdq"); }
  static Words add(Words sums, Words rows, Words query) {
    Words counts = rows ^ query;
#if defined(__AVX512VPOPCNTDQ__)
    counts = Words(_mm512_popcnt_epi32(Register(counts)));
#else
    asm("vpopcntd %0, %0" : "+v"(counts));
#endif
    return sums - counts;
  }
};
#endif

template <Index kBatches>
[[gnu::always_inline]] inline void store_tile(const Words (&sums)[kBatches], std::int32_t* to) {
  for (Index b = 0; b < kBatches; ++b) as_batch(sums[b]).store_unaligned(to + b * kWordLanes);
}

template <Index kBatches>
[[gnu::always_inline]] inline void list_tile_hits(const Words (&sums)[kBatches], Index first_row,
                                                  CodeQuery& query) {
  const Batch<std::int32_t> least(query.least_likeness);
  auto best = as_batch(sums[0]);
  for (Index b = 1; b < kBatches; ++b) best = xsimd::max(best, as_batch(sums[b]));
  if (xsimd::all(best < least)) [[likely]]
    return;

  alignas(64) std::int32_t likeness[kBatches * kWordLanes];
  store_tile(sums, likeness);
  std::uint64_t found = 0;
  for (Index b = 0; b < kBatches; ++b) {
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
  constexpr Index kRun = Likeness::kRun, kBatches = Likeness::kBatches;
  const Index panel_size = panels.n_words * kPanelRows;
  CodeQuery own[kQueries];  // Listing hits cannot change this copy, so it need not be read again.
  std::copy_n(queries, kQueries, own);

  for (Index first = 0; first < panels.n_rows; first += kBatches * kWordLanes) {
    const std::int32_t* tile = panels.words + first * panels.n_words;
    const auto add_word = [&](auto& partial, Index word) {
      Words rows[kBatches];
      for (Index b = 0; b < kBatches; ++b) {
        const Index row = b * kWordLanes;
        rows[b] =
            load_words(tile + row / kPanelRows * panel_size + word * kPanelRows + row % kPanelRows);
      }
#pragma GCC unroll 8
      for (Index q = 0; q < kQueries; ++q) {
        const Words query = Words{} + own[q].words[word];
        for (Index b = 0; b < kBatches; ++b) {
          partial[q][b] = Likeness::add(partial[q][b], rows[b], query);
        }
      }
    };
    Words sums[kQueries][kBatches];
    for (Index b = 0; b < kBatches; ++b) {
      Words start{};
      if constexpr (std::is_same_v<Likeness, Products>) {
        start -= load_words(panels.squared_norms + first + b * kWordLanes) >> 1;
      }
      for (Index q = 0; q < kQueries; ++q) sums[q][b] = start;
    }
    Index word = 0;
    if constexpr (kRun == 0) {
      do add_word(sums, word);
      while (++word < panels.n_words);
    } else {
      Index run = 0;
      const auto add_run = [&](const auto& add_words) {
        decltype(Likeness::open(*own, run)) partial[kQueries][kBatches];
#pragma GCC unroll 8
        for (Index q = 0; q < kQueries; ++q) {
          for (auto& sum : partial[q]) sum = Likeness::open(own[q], run);
        }
        add_words(partial);
#pragma GCC unroll 8
        for (Index q = 0; q < kQueries; ++q) {
          for (Index b = 0; b < kBatches; ++b) {
            sums[q][b] = Likeness::close(sums[q][b], partial[q][b], own[q]);
          }
        }
      };
      for (; word + kRun <= panels.n_words; word += kRun, ++run) {
        add_run([&](auto& partial) {
#pragma GCC unroll 6
          for (Index i = 0; i < kRun; ++i) add_word(partial, word + i);
        });
      }
      if (word < panels.n_words) {
        add_run([&](auto& partial) {
          do add_word(partial, word);
          while (++word < panels.n_words);
        });
      }
    }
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
  constexpr Index kGroupSize = Likeness::kQueries;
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
  constexpr Index kBatches = Tile::kBatches;
  for (Index first = 0; first < n_rows; first += kBatches * kWordLanes) {
    Words sums[kBatches];
    for (Index b = 0; b < kBatches; ++b) {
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

constexpr CodeKernels kCodeKernels{.group_size = Products::kQueries,
                                   .prepare_runs = Products::prepare,
                                   .row_bias = Products::kBias,
                                   .products = compare<Products>,
                                   .bit_matches = compare_bits,
                                   .byte_matches = compare<ByteMatches>,
                                   .reached_by = reached_by,
                                   .list_hits = list_hits};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kCodeKernels)
