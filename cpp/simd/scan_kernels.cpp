#include "simd/scan_kernels.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <span>
#include <variant>

#include "simd/target.hpp"
#include "simd/transpose.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using Doubles = Batch<double>;
constexpr Index kDoubleLanes = kLanes<double>;

// Appends the lanes whose score is not above their limit.
template <class T>
[[gnu::always_inline]] inline ScanHit* list_hits(Batch<T> scores, Batch<T> limits, Index row,
                                                 Index first_lane, ScanHit* hit) {
  std::uint64_t found = (~(scores > limits)).mask();
  if (found == 0) [[likely]]
    return hit;
  alignas(64) T lanes[kLanes<T>];
  scores.store_aligned(lanes);
  do {
    const int lane = std::countr_zero(found);
    *hit++ = {lanes[lane], static_cast<std::int32_t>(row),
              static_cast<std::int32_t>(first_lane + lane)};
  } while (found &= found - 1);
  return hit;
}

struct FusedSquares {
  template <class V>
  V add(V sum, V difference) const {
    return xsimd::fma(difference, difference, sum);
  }
};

struct OneMinusProduct {};

template <class T, class Metric>
void scan_panel(const Metric metric, const T* const* rows, Index n_rows, Index cols,
                const T* queries, T* scores) {
  constexpr bool kMultiplies = std::is_same_v<Metric, OneMinusProduct>;
  for (Index first = 0; first < n_rows; first += kRowGroup) {
    Batch<T> sums[kRowGroup];
    for (auto& sum : sums) sum = T{0};
    for (Index j = 0; j < cols; ++j) {
      const auto column = load(queries + j * kLanes<T>);
#pragma GCC unroll 8
      for (Index r = 0; r < kRowGroup; ++r) {
        if constexpr (kMultiplies)
          sums[r] += column * rows[first + r][j];
        else
          sums[r] = metric.add(sums[r], column - rows[first + r][j]);
      }
    }
#pragma GCC unroll 8
    for (Index r = 0; r < kRowGroup; ++r) {
      (kMultiplies ? T{1} - sums[r] : sums[r]).store_unaligned(scores + (first + r) * kLanes<T>);
    }
  }
}

template <class T, class Metric>
void scan_alone(const Metric metric, const T* const* rows, Index n_rows, Index cols, const T* query,
                T* scores) {
  for (Index r = 0; r < n_rows; ++r) {
    Batch<T> sums(0);
    Index j = 0;
    for (; j + kLanes<T> <= cols; j += kLanes<T>) {
      sums = metric.add(sums, load(query + j) - load(rows[r] + j));
    }
    const Index rest = cols - j;
    sums = metric.add(sums, load_first(query + j, rest) - load_first(rows[r] + j, rest));
    const T score = std::is_same_v<Metric, neighbors::Chebyshev> ? xsimd::reduce_max(sums)
                                                                 : xsimd::reduce_add(sums);
    Batch<T>(score).store_unaligned(scores + r * kLanes<T>);
  }
}

template <class T>
void kth_scores(const T* scores, Index n_rows, Index k, T* kth) {
  Batch<T> lowest[kMostSeeded];
  std::fill_n(lowest, k, Batch<T>(std::numeric_limits<T>::infinity()));
  for (Index r = 0; r < n_rows; ++r) {
    auto score = load(scores + r * kLanes<T>);
    for (Index i = 0; i < k; ++i) {
      const auto kept = lowest[i];
      lowest[i] = xsimd::min(kept, score);
      score = xsimd::max(kept, score);
    }
  }
  lowest[k - 1].store_unaligned(kth);
}

// Neither loop branches on a score, since hits can be common and come at random.
template <class T>
Index list_scores(const T* scores, Index n_rows, const T* limits, ScanHit* hits) {
  constexpr Index kRun = 64;
  const auto highest = load(limits);
  ScanHit* hit = hits;
  for (Index first = 0; first < n_rows; first += kRun) {
    std::int32_t rows[kRun];
    Index count = 0;
    for (Index r = first; r < std::min(first + kRun, n_rows); ++r) {
      rows[count] = static_cast<std::int32_t>(r);
      count += !xsimd::all(load(scores + r * kLanes<T>) > highest);
    }
    for (const std::int32_t row : std::span(rows, count)) {
      for (std::int32_t lane = 0; lane < kLanes<T>; ++lane) {
        const T score = scores[row * kLanes<T> + lane];
        *hit = {score, row, lane};
        hit += !(score > limits[lane]);
      }
    }
  }
  return hit - hits;
}

enum class Order { exact, fused, lone };

template <class T, Order kOrder>
void scan(const neighbors::AnyMetric& any_metric, const T* const* rows, Index n_rows, Index cols,
          const T* queries, T* scores) {
  const auto scan_by = [&](const auto& metric) {
    if constexpr (kOrder == Order::lone)
      return scan_alone(metric, rows, n_rows, cols, queries, scores);
    else
      return scan_panel(metric, rows, n_rows, cols, queries, scores);
  };
  return std::visit(
      [&]<class Metric>(const Metric& metric) {
        using neighbors::Euclidean, neighbors::Cosine;
        if constexpr (std::is_same_v<Metric, Euclidean> || std::is_same_v<Metric, Cosine>) {
          // Not a branch of its own, which Clang would compile for every order.
          constexpr bool kMultiplies = std::is_same_v<Metric, Cosine> && kOrder == Order::exact;
          using Squares = std::conditional_t<kOrder == Order::fused, FusedSquares, Euclidean>;
          return scan_by(std::conditional_t<kMultiplies, OneMinusProduct, Squares>{});
        } else {
          return scan_by(metric);
        }
      },
      any_metric);
}

// Terms are formed along each row, then transposed so that a lane adds one row's in column order.
// The zeros past the last column change no sum.
template <Index kBatches, class T, class Term>
[[gnu::flatten]] void sum_batches(const T* const* rows, Index first, const double* query,
                                  Index cols, double* sums, const Term& term) {
  Doubles totals[kBatches];
  for (Doubles& total : totals) total = 0.0;
  const auto add_columns = [&](Index j, const auto& read) {
    const Doubles q = read(query + j);
#pragma GCC unroll 2
    for (Index b = 0; b < kBatches; ++b) {
      Doubles terms[kDoubleLanes];
#pragma GCC unroll 8
      for (Index r = 0; r < kDoubleLanes; ++r) {
        const Index row = first + b * kDoubleLanes + r;
        terms[r] = term(read(rows[row] + j), q, row);
      }
      transpose(terms);
#pragma GCC unroll 8
      for (const Doubles& column : terms) totals[b] += column;
    }
  };
  Index j = 0;
  for (; j + kDoubleLanes <= cols; j += kDoubleLanes) {
    add_columns(j, [](const auto* from) { return load_as_double(from); });
  }
  if (j < cols) {
    add_columns(j, [&](const auto* from) { return load_first_as_double(from, cols - j); });
  }
  for (Index b = 0; b < kBatches; ++b) totals[b].store_unaligned(sums + first + b * kDoubleLanes);
}

// Each addition waits for the last, so two batches of rows take little longer than one.
template <class T, class Term>
void ordered_sums(const T* const* rows, Index n_rows, const double* query, Index cols, double* sums,
                  const Term& term) {
  Index first = 0;
  if constexpr (2 * kDoubleLanes <= kRowGroup) {
    for (; first + kDoubleLanes < n_rows; first += 2 * kDoubleLanes) {
      sum_batches<2>(rows, first, query, cols, sums, term);
    }
  }
  for (; first < n_rows; first += kDoubleLanes)
    sum_batches<1>(rows, first, query, cols, sums, term);
}

template <class T>
void squared_differences(const T* const* rows, const double* scales, Index n_rows,
                         const double* query, Index cols, double* sums) {
  const auto square = [](Doubles difference) { return difference * difference; };
  if (scales == nullptr) {
    ordered_sums(rows, n_rows, query, cols, sums,
                 [&](Doubles x, Doubles q, Index) { return square(x - q); });
  } else {
    ordered_sums(rows, n_rows, query, cols, sums,
                 [&](Doubles x, Doubles q, Index row) { return square(x * scales[row] - q); });
  }
}

template <class T>
void products(const T* const* rows, const double* scales, Index n_rows, const double* query,
              Index cols, double* sums) {
  ordered_sums(rows, n_rows, query, cols, sums,
               [&](Doubles x, Doubles q, Index row) { return x * scales[row] * q; });
}

template <class T>
void add_scaled(const T* __restrict row, double factor, Index cols, double* __restrict sums) {
  for (Index j = 0; j < cols; ++j) sums[j] += row[j] * factor;
}

// A sparse pair's sum is the sizes of its two rows, less what their shared columns save.
constexpr Index kSparseRun = 256;
constexpr Index kSparseBatches = 4;
constexpr Index kSparseLanes = kSparseBatches * kDoubleLanes;

// Allows for the rounding of up to ten million terms, and for sizes that overflow.
Doubles lower_bound(Doubles sizes, Doubles saved) {
  return xsimd::min(sizes, Doubles(std::numeric_limits<double>::max())) * (1 - 1e-8) - saved;
}

struct SparseCosine {
  static constexpr bool kScaled = true;
  static Doubles add(Doubles saved, Doubles x, Doubles q) { return saved + x * q; }
  static Doubles score(Doubles, Doubles saved) { return xsimd::min(1.0 - saved, Doubles(2)); }
};

struct SparseEuclidean {
  static constexpr bool kScaled = false;
  static double size(double x) { return x * x; }
  static Doubles add(Doubles saved, Doubles x, Doubles q) { return xsimd::fma(x, q, saved); }
  static Doubles score(Doubles sizes, Doubles saved) { return lower_bound(sizes, saved + saved); }
};

struct SparseManhattan {
  static constexpr bool kScaled = false;
  static double size(double x) { return std::abs(x); }
  static Doubles add(Doubles saved, Doubles x, Doubles q) {
    return saved + (xsimd::abs(x) + xsimd::abs(q) - xsimd::abs(x - q));
  }
  static Doubles score(Doubles sizes, Doubles saved) { return lower_bound(sizes, saved); }
};

template <class T, class Form>
[[gnu::flatten]] Index scan_sparse(const SparseRow<T>* rows, const double* scales, Index n_rows,
                                   const SparsePanel& queries, ScanHit* hits) {
  ScanHit* hit = hits;
  for (Index r = 0; r < n_rows; ++r) {
    const SparseRow<T> row = rows[r];
    const double scale = Form::kScaled ? scales[r] : 1;
    double size = 0;
    Doubles saved[kSparseBatches];
    for (Doubles& batch : saved) batch = 0.0;
    for (Index first = 0; first < row.size; first += kSparseRun) {
      // Picking out the shared columns first needs no branch.
      Index shared[kSparseRun], n_shared = 0;
      for (Index i = first; i < std::min(first + kSparseRun, row.size); ++i) {
        const auto column = static_cast<std::uint32_t>(row.columns[i]);
        shared[n_shared] = i;
        n_shared += queries.is_used[column / 64] >> column % 64 & 1;
        if constexpr (!Form::kScaled) size += Form::size(row.values[i]);
      }
      for (const Index i : std::span(shared, n_shared)) {
        const double x = row.values[i] * scale;
        const double* slot = queries.values + queries.slot_of_column[row.columns[i]] * kSparseLanes;
        for (Index b = 0; b < kSparseBatches; ++b) {
          saved[b] = Form::add(saved[b], x, load(slot + b * kDoubleLanes));
        }
      }
    }
#pragma GCC unroll 4
    for (Index b = 0; b < kSparseBatches; ++b) {
      const Index lane = b * kDoubleLanes;
      const Doubles scores = Form::score(load(queries.sizes + lane) + size, saved[b]);
      hit = list_hits(scores, load(queries.limits + lane), r, lane, hit);
    }
  }
  return hit - hits;
}

template <class T>
constexpr ScanKernels<T> kScanKernels{.lanes = kLanes<T>,
                                      .ordered_scan = scan<T, Order::exact>,
                                      .fused_scan = scan<T, Order::fused>,
                                      .lone_scan = scan<T, Order::lone>,
                                      .kth_scores = kth_scores<T>,
                                      .list_scores = list_scores<T>,
                                      .squared_differences = squared_differences<T>,
                                      .products = products<T>,
                                      .add_scaled = add_scaled<T>};
template <class T>
constexpr SparseScanKernels<T> kSparseScanKernels{.lanes = kSparseLanes,
                                                  .cosine = scan_sparse<T, SparseCosine>,
                                                  .euclidean = scan_sparse<T, SparseEuclidean>,
                                                  .manhattan = scan_sparse<T, SparseManhattan>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kScanKernels<float>)
NEARPLANE_EXPORT_KERNELS(kScanKernels<double>)
NEARPLANE_EXPORT_KERNELS(kSparseScanKernels<float>)
NEARPLANE_EXPORT_KERNELS(kSparseScanKernels<double>)
