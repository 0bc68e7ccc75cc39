#include "simd/loss_kernels.hpp"

#include <algorithm>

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
template <class T>
void pack(const Matrix<const T>& X, const Pass& pass, const Packed& packed, const Tile& tile,
          Index end, double* values) {
  const Index cols = X.cols, width = packed.width;
  const double* shift = packed.shift;
  for (Index i = 0; i < tile.count; ++i) {
    const T* row = X.row(row_at(pass, tile.begin + i));
    const T* later = X.row(row_at(pass, std::min(tile.begin + i + tile.count, end - 1)));
    double* to = values + i * width;
    Index j = 0;
    for (; j + kWidth <= cols; j += kWidth) {
      __builtin_prefetch(later + j, 0, 2);
      (load_as_double(row + j) - load(shift + j)).store_aligned(to + j);
    }
    if (j < cols) (load_first_as_double(row + j, cols - j) - load(shift + j)).store_aligned(to + j);
  }
  std::fill(values + tile.count * width, values + round_up(tile.count, kWidth) * width, 0.0);
  if (!pass.squared) return;
  for (Index j = 0; j < tile.count * width; ++j) values[j] *= values[j];
}

void score_dense(const double* values, Index n_scores, const Packed& packed, const Tile& tile) {
  const Index width = packed.width;
  in_chunks<3>(n_scores, [&]<Index kScores>(Index first) {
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

template <Index kScores, Index kVectors>
void add_dense_block(const double* values, Index width, Index count, const double* multipliers,
                     double* out) {
  Doubles sums[kScores][kVectors];
  for (auto& row : sums) std::fill_n(row, kVectors, Doubles(0.0));
  for (Index i = 0; i < count; ++i) {
#pragma GCC unroll 4
    for (Index k = 0; k < kScores; ++k) {
      const Doubles multiplier(multipliers[k * kTileRows + i]);
      for (Index v = 0; v < kVectors; ++v) {
        sums[k][v] = xsimd::fma(multiplier, load(values + i * width + v * kWidth), sums[k][v]);
      }
    }
  }
#pragma GCC unroll 4
  for (Index k = 0; k < kScores; ++k) {
    for (Index v = 0; v < kVectors; ++v) {
      double* to = out + k * width + v * kWidth;
      (load(to) + sums[k][v]).store_aligned(to);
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

Tile tile_at(const Packed& packed, Index begin, Index count, Index n_rows) {
  double* scratch = packed.scratch;
  return {begin, count, n_rows, scratch + 2 * kTileRows, scratch, scratch + kTileRows};
}

template <class T>
double run_dense(const Matrix<const T>& X, const Pass& pass, const Packed& packed, Index begin,
                 Index end) {
  double* values = packed.scratch + (pass.n_scores + 2) * kTileRows;
  const Index step = dense_tile_rows(packed.width);
  Doubles total(0.0);
  for (; begin < end; begin += step) {
    const Tile tile = tile_at(packed, begin, std::min(step, end - begin), X.rows);
    pack(X, pass, packed, tile, end, values);
    if (pass.link != Link::only_sum) score_dense(values, pass.n_scores, packed, tile);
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
  double* turned = packed.scratch + (n_scores + 2) * kTileRows;
  std::fill_n(turned, packed.width, 0.0);
  Doubles total(0.0);
  for (; begin < end; begin += kTileRows) {
    const Tile tile = tile_at(packed, begin, std::min(kTileRows, end - begin), X.rows);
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
