#include "simd/loss_kernels.hpp"

#include <algorithm>
#include <functional>

#include "simd/dense_reader.hpp"
#include "simd/loss_links.hpp"
#include "simd/sparse_rows.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using namespace loss;

Index row_at(const Pass& pass, Index position) {
  return pass.rows ? pass.rows[position] : position;
}

// Dense rows are first copied to a tile, shifted and as doubles, so one code serves both types.
// Arguments come by value, as a vector store may alias anything that is behind a reference.
template <class T, class RowAt>
void pack_rows(const Matrix<const T> X, const RowAt row_of, const double* shift, Index count,
               Index last, double* to) {
  const Index whole = X.cols / kWidth * kWidth, rest = X.cols - whole;
  const Doubles last_shift = load_first(shift + whole, rest);
  for (Index i = 0; i < count; ++i) {
    const T *row = X.row(row_of(i)), *later = X.row(row_of(std::min(i + count, last)));
    for (Index j = 0; j < whole; j += kWidth, to += kWidth) {
      __builtin_prefetch(later + j, 0, 2);
      (load_as_double(row + j) - load(shift + j)).store_aligned(to);
    }
    if (rest == 0) continue;
    (load_first_as_double(row + whole, rest) - last_shift).store_aligned(to);
    to += kWidth;
  }
}

template <class T>
void pack(const Matrix<const T>& X, const Pass& pass, const Packed& packed, const Tile& tile,
          Index end, double* values) {
  const Index count = tile.count, width = packed.width, last = end - 1 - tile.begin;
  if (pass.rows) {
    const auto listed = [rows = pass.rows + tile.begin](Index i) { return rows[i]; };
    pack_rows(X, listed, packed.shift, count, last, values);
  } else {
    pack_rows(X.slice(tile.begin, end), std::identity{}, packed.shift, count, last, values);
  }
  std::fill(values + count * width, values + round_up(count, kWidth) * width, 0.0);
  if (!pass.squared) return;
  for (Index j = 0; j < count * width; ++j) values[j] *= values[j];
}

// With many scores for few features, turning the tile once is cheaper than summing across the
// lanes for each score.
void score_turned(const double* values, Index n_features, Index n_scores, const Packed packed,
                  const Tile tile, double* columns) {
  constexpr Index kVectors = 4;
  const Index width = packed.width, rows = round_up(tile.count, kVectors * kWidth);
  for (Index i = 0; i < rows; i += kWidth) {
    for (Index j = 0; j < width; j += kWidth) {
      Doubles square[kWidth];
      for (Index r = 0; r < kWidth; ++r) {
        square[r] = i < tile.count ? load(values + (i + r) * width + j) : Doubles(0.0);
      }
      transpose(square);
      for (Index c = 0; c < kWidth; ++c) square[c].store_aligned(columns + (j + c) * rows + i);
    }
  }
  in_chunks<kRegisters == 32 ? 4 : 2>(n_scores, [=]<Index kScores>(Index first) {
    const double *coef = packed.coef + first * width, *intercepts = packed.coef + packed.intercepts;
    for (Index i = 0; i < rows; i += kVectors * kWidth) {
      Doubles sums[kScores][kVectors];
#pragma GCC unroll 4
      for (Index k = 0; k < kScores; ++k) {
        for (Index v = 0; v < kVectors; ++v) sums[k][v] = intercepts[first + k];
      }
      for (Index j = 0; j < n_features; ++j) {
#pragma GCC unroll 4
        for (Index k = 0; k < kScores; ++k) {
          const Doubles factor(coef[k * width + j]);
          for (Index v = 0; v < kVectors; ++v) {
            sums[k][v] = xsimd::fma(factor, load(columns + j * rows + i + v * kWidth), sums[k][v]);
          }
        }
      }
#pragma GCC unroll 4
      for (Index k = 0; k < kScores; ++k) {
        for (Index v = 0; v < kVectors; ++v) {
          sums[k][v].store_aligned(tile.scores + (first + k) * kTileRows + i + v * kWidth);
        }
      }
    }
  });
}

void score_dense(const double* values, Index n_scores, const Packed packed, const Tile tile) {
  const Index width = packed.width;
  in_chunks<3>(n_scores, [=]<Index kScores>(Index first) {
    const double* coef = packed.coef + first * width;
    for (Index i = 0; i < tile.count; i += kWidth) {
      Doubles sums[kScores][kWidth];
      for (auto& row : sums) std::fill_n(row, kWidth, Doubles(0.0));
      for (Index j = 0; j < width; j += kWidth) {
#pragma GCC unroll 8
        for (Index r = 0; r < kWidth; ++r) {
          const Doubles x = load(values + (i + r) * width + j);
          for (Index k = 0; k < kScores; ++k) {
            sums[k][r] = xsimd::fma(x, load(coef + k * width + j), sums[k][r]);
          }
        }
      }
#pragma GCC unroll 3
      for (Index k = 0; k < kScores; ++k) {
        (xsimd::haddp(sums[k]) + packed.coef[packed.intercepts + first + k])
            .store_aligned(tile.scores + (first + k) * kTileRows + i);
      }
    }
  });
}

// Few sums would each wait for their own last addition, so they are split over alternate rows.
// The tile's padding, which is zero, completes the last turn.
template <Index kScores, Index kVectors>
void add_dense_block(const double* values, Index width, Index count, const double* multipliers,
                     double* out) {
  constexpr Index kSums = kScores * kVectors;
  constexpr Index kTurns = std::min<Index>(kSums <= 2 ? 4 : kSums <= 4 ? 2 : 1, kWidth);
  Doubles sums[kScores][kVectors][kTurns];
#pragma GCC unroll 16
  for (Index s = 0; s < kSums * kTurns; ++s) {
    sums[s / kTurns / kVectors][s / kTurns % kVectors][s % kTurns] = 0.0;
  }
  for (Index first = 0; first < count; first += kTurns) {
#pragma GCC unroll 4
    for (Index t = 0; t < kTurns; ++t) {
      const double* row = values + (first + t) * width;
#pragma GCC unroll 4
      for (Index k = 0; k < kScores; ++k) {
        const Doubles multiplier(multipliers[k * kTileRows + first + t]);
        for (Index v = 0; v < kVectors; ++v) {
          sums[k][v][t] = xsimd::fma(multiplier, load(row + v * kWidth), sums[k][v][t]);
        }
      }
    }
  }
#pragma GCC unroll 4
  for (Index k = 0; k < kScores; ++k) {
#pragma GCC unroll 4
    for (Index v = 0; v < kVectors; ++v) {
      double* to = out + k * width + v * kWidth;
      Doubles total = load(to);
      for (Index t = 0; t < kTurns; ++t) total += sums[k][v][t];
      total.store_aligned(to);
    }
  }
}

void add_dense(const double* values, Index n_scores, const Packed& packed, const Tile& tile) {
  const Index width = packed.width;
  in_chunks<kRegisters == 32 ? 4 : 3>(n_scores, [&]<Index kScores>(Index k) {
    in_chunks<kRegisters == 32 || kScores == 1 ? 4 : 3>(
        width / kWidth, [&]<Index kVectors>(Index v) {
          add_dense_block<kScores, kVectors>(values + v * kWidth, width, tile.count,
                                             tile.scores + k * kTileRows,
                                             packed.sums + k * width + v * kWidth);
        });
  });
}

void add_intercepts(Index n_scores, const Packed& packed, const Tile& tile) {
  for (Index k = 0; k < n_scores; ++k) {
    Doubles sum(0.0);
    for (Index i = 0; i < tile.count; i += kWidth) sum += load(tile.scores + k * kTileRows + i);
    packed.sums[packed.intercepts + k] += xsimd::reduce_add(sum);
  }
}

Tile tile_at(const Packed& packed, Index n_scores, Index begin, Index count, Index n_rows) {
  double* scores = packed.scratch + kTileRows;
  return {begin, count, n_rows, scores, packed.scratch, scores + n_scores * kTileRows};
}

template <class T>
double run_dense(const Matrix<const T>& X, const Pass& pass, const Packed& packed, Index begin,
                 Index end) {
  double* values = packed.scratch + tile_doubles(pass.n_scores);
  const Index step = dense_tile_rows(packed.width);
  const bool turned = packed.width <= std::min<Index>(kMaxTurnedWidth, 6 * (pass.n_scores - 1));
  Doubles total(0.0);
  for (; begin < end; begin += step) {
    const Tile tile = tile_at(packed, pass.n_scores, begin, std::min(step, end - begin), X.rows);
    pack(X, pass, packed, tile, end, values);
    if (pass.link != Link::only_sum) {
      turned
          ? score_turned(values, X.cols, pass.n_scores, packed, tile, values + step * packed.width)
          : score_dense(values, pass.n_scores, packed, tile);
    }
    total += apply_link(pass, tile);
    if (pass.link == Link::only_score) continue;
    add_dense(values, pass.n_scores, packed, tile);
    add_intercepts(pass.n_scores, packed, tile);
  }
  return xsimd::reduce_add(total);
}

// With several scores, the lanes hold the scores of one feature, and `turned` those of one row.
template <bool kSquared, class T>
void score_sparse(SparseRow<T> row, Index n_scores, const Packed& packed, double* turned,
                  double* scores) {
  const double* intercepts = packed.coef + packed.intercepts;
  if (n_scores == 1) {
    *scores = *intercepts + dot<kSquared>(row, packed.coef);
    return;
  }
  for (Index k = 0; k < packed.width; k += kWidth) load(intercepts + k).store_aligned(turned + k);
  add_scores<kSquared>(row, packed.coef, packed.width, turned);
  for (Index k = 0; k < n_scores; ++k) scores[k * kTileRows] = turned[k];
}

template <bool kSquared, class T>
void add_sparse(SparseRow<T> row, Index n_scores, const Packed& packed, double* turned,
                const double* multipliers) {
  if (n_scores == 1) {
    if (*multipliers != 0) add<kSquared>(row, *multipliers, packed.sums);
    return;
  }
  for (Index k = 0; k < n_scores; ++k) turned[k] = multipliers[k * kTileRows];
  add_multiples<kSquared>(row, turned, packed.width, packed.sums);
}

template <bool kSquared, class T>
double run_sparse_power(const Csr<T>& X, const Pass& pass, const Packed& packed, Index begin,
                        Index end) {
  const Index n_scores = pass.n_scores;
  double* turned = packed.scratch + tile_doubles(n_scores);
  std::fill_n(turned, packed.width, 0.0);
  Doubles total(0.0);
  for (; begin < end; begin += kTileRows) {
    const Tile tile = tile_at(packed, n_scores, begin, std::min(kTileRows, end - begin), X.rows);
    const auto row = [&](Index i) { return X.row(row_at(pass, begin + i)); };
    if (tile.count < kTileRows) std::fill_n(tile.scores, n_scores * kTileRows, 0.0);
    for (Index i = 0; i < tile.count && pass.link != Link::only_sum; ++i) {
      score_sparse<kSquared>(row(i), n_scores, packed, turned, tile.scores + i);
    }
    total += apply_link(pass, tile);
    if (pass.link == Link::only_score) continue;
    for (Index i = 0; i < tile.count; ++i) {
      add_sparse<kSquared>(row(i), n_scores, packed, turned, tile.scores + i);
    }
    add_intercepts(n_scores, packed, tile);
  }
  return xsimd::reduce_add(total);
}

template <class T>
double run_sparse(const Csr<T>& X, const Pass& pass, const Packed& packed, Index begin, Index end) {
  return (pass.squared ? run_sparse_power<true, T> : run_sparse_power<false, T>)(X, pass, packed,
                                                                                 begin, end);
}

template <class T>
double dot_row(const T* row, const double* shift, const double* coef, Index size) {
  const auto term = [&](Index j) { return (load_as_double(row + j) - load(shift + j)); };
  Doubles even(0.0), odd(0.0);
  Index j = 0;
  for (; j + 2 * kWidth <= size; j += 2 * kWidth) {
    even = xsimd::fma(term(j), load(coef + j), even);
    odd = xsimd::fma(term(j + kWidth), load(coef + j + kWidth), odd);
  }
  for (; j < size; j += kWidth) {
    const Index count = std::min(kWidth, size - j);
    const Doubles x = load_first_as_double(row + j, count) - load_first(shift + j, count);
    even = xsimd::fma(x, load_first(coef + j, count), even);
  }
  return xsimd::reduce_add(even + odd);
}

template <class T>
void add_row(const T* row, const double* shift, double factor, double* coef, Index size) {
  for (Index j = 0; j < size; ++j) coef[j] += factor * (row[j] - shift[j]);
}

template <class T>
constexpr LossKernels<Matrix<const T>> kDenseLoss{.lanes = kWidth, .run = run_dense<T>};
template <class T>
constexpr LossKernels<Csr<T>> kSparseLoss{.lanes = kWidth, .run = run_sparse<T>};
template <class T>
constexpr RowKernels<T> kRowKernels{.dot = dot_row<T>, .add = add_row<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kDenseLoss<float>)
NEARPLANE_EXPORT_KERNELS(kDenseLoss<double>)
NEARPLANE_EXPORT_KERNELS(kSparseLoss<float>)
NEARPLANE_EXPORT_KERNELS(kSparseLoss<double>)
NEARPLANE_EXPORT_KERNELS(kRowKernels<float>)
NEARPLANE_EXPORT_KERNELS(kRowKernels<double>)
