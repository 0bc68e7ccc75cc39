#include "simd/score_kernels.hpp"

#include "simd/dense_reader.hpp"
#include "simd/sparse_rows.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

// A tile is kDoubles rows by up to three outputs, whose sums fill three quarters of the registers.
constexpr Index kTileOutputs = 3;
constexpr Index kPrefetchBytes = 3072;

template <class T>
struct RowTile {
  const T* rows[kDoubles];
  Index prefetch_offset;
};

template <Index kOutputs, class T>
void score_tile(const RowTile<T>& tile, const LinearModel& model, Index first_output,
                double* scores, Index scores_stride) {
  const Index width = model.coef.cols;
  const double* coef = model.coef.row(first_output);
  Doubles sums[kOutputs][kDoubles];
  for (auto& output : sums) std::fill_n(output, kDoubles, Doubles(0.0));
  const auto add_products = [&](Index j, auto read) __attribute__((always_inline)) {
    Doubles weights[kOutputs];
    for (Index c = 0; c < kOutputs; ++c) weights[c] = read(coef + c * width + j);
    if (first_output == 0) {
      for (const T* row : tile.rows) __builtin_prefetch(row + j + tile.prefetch_offset);
    }
#pragma GCC unroll 8
    for (Index r = 0; r < kDoubles; ++r) {
      const Doubles x = read(tile.rows[r] + j);
      for (Index c = 0; c < kOutputs; ++c) sums[c][r] = xsimd::fma(x, weights[c], sums[c][r]);
    }
  };
  Index j = 0;
  for (; j + kDoubles <= width; j += kDoubles) {
    add_products(j, [](const auto* from) { return load_as_double(from); });
  }
  if (const Index rest = width - j; rest > 0) {
    add_products(j, [rest](const auto* from) { return load_first_as_double(from, rest); });
  }
#pragma GCC unroll 3
  for (Index c = 0; c < kOutputs; ++c) {
    const Doubles total = xsimd::haddp(sums[c]) + model.intercept[first_output + c];
    total.store_unaligned(scores + (first_output + c) * scores_stride);
  }
}

template <class T>
void score_rows(const T* data, Index n_rows, Index stride, const LinearModel& model,
                Matrix<double> scores) {
  RowTile<T> tile;
  tile.prefetch_offset = std::max<Index>(kDoubles * stride, kPrefetchBytes / sizeof(T));
  for (Index i = 0; i < n_rows; i += kDoubles) {
    // A short tile repeats its last row.
    for (Index r = 0; r < kDoubles; ++r) tile.rows[r] = data + std::min(i + r, n_rows - 1) * stride;
    Index c = 0;
    for (; c + kTileOutputs <= scores.rows; c += kTileOutputs) {
      score_tile<kTileOutputs>(tile, model, c, scores.data + i, scores.cols);
    }
    if (scores.rows - c == 2) score_tile<2>(tile, model, c, scores.data + i, scores.cols);
    if (scores.rows - c == 1) score_tile<1>(tile, model, c, scores.data + i, scores.cols);
  }
}

void score_block(const DenseView& block, const DenseView& next, const LinearModel& model,
                 double* scratch, Matrix<double> scores) {
  if (block.col_stride != 1) {
    const Index stride = scratch_stride(block.cols);
    read_vectors(block, [=, ahead = Lookahead(next)](Index i, Index j, Doubles values) mutable {
      ahead.step();
      values.store_aligned(scratch + i * stride + j);
    });
    score_rows(scratch, block.rows, stride, model, scores);
  } else if (block.holds_floats()) {
    const auto* data = reinterpret_cast<const float*>(block.data);
    score_rows(data, block.rows, block.row_stride, model, scores);
  } else {
    const auto* data = reinterpret_cast<const double*>(block.data);
    score_rows(data, block.rows, block.row_stride, model, scores);
  }
}

// Adds kColumns columns, kDoubles apart, to the sums of a block of rows.
template <Index kColumns, class T>
void add_columns(const T* first, Index stride, const double* coef, Index n_rows, double* sums) {
  Doubles weights[kColumns];
  for (Index c = 0; c < kColumns; ++c) weights[c] = coef[c * kDoubles];
  const auto add = [&](Index i, auto read) __attribute__((always_inline)) {
    Doubles sum = load(sums + i);
#pragma GCC unroll 8
    for (Index c = 0; c < kColumns; ++c) {
      sum = xsimd::fma(read(first + c * kDoubles * stride + i), weights[c], sum);
    }
    sum.store_aligned(sums + i);
  };
  Index i = 0;
  for (; i + kDoubles <= n_rows; i += kDoubles) {
    add(i, [](const T* from) { return load_as_double(from); });
  }
  if (const Index rest = n_rows - i; rest > 0) {
    add(i, [rest](const T* from) { return load_first_as_double(from, rest); });
  }
}

// Keeps apart the sums that score_tile has in its lanes, and so gives the same bits.
template <class T>
void score_columns_of(const T* data, const DenseView X, const LinearModel& model, double* sums,
                      Matrix<double> scores) {
  for (Index c = 0; c < scores.rows; ++c) {
    std::fill_n(sums, kDoubles * scores.cols, 0.0);
    for (Index lane = 0; lane < kDoubles; ++lane) {
      in_chunks<6>(ceil_div(X.cols - lane, kDoubles), [&]<Index kColumns>(Index done) {
        const Index j = lane + done * kDoubles;
        add_columns<kColumns>(data + j * X.col_stride, X.col_stride, &model.coef(c, j), X.rows,
                              sums + lane * scores.cols);
      });
    }
    for (Index i = 0; i < X.rows; i += kDoubles) {
      Doubles square[kDoubles];
      for (Index lane = 0; lane < kDoubles; ++lane)
        square[lane] = load(sums + lane * scores.cols + i);
      transpose(square);
      (xsimd::haddp(square) + model.intercept[c]).store_unaligned(&scores(c, i));
    }
  }
}

void score_columns(const DenseView& block, const LinearModel& model, double* scratch,
                   Matrix<double> scores) {
  const auto score = [&](const auto* data) {
    score_columns_of(data, block, model, scratch, scores);
  };
  if (block.holds_floats()) return score(reinterpret_cast<const float*>(block.data));
  score(reinterpret_cast<const double*>(block.data));
}

// The sum of term(p) over a sparse row, in two chains to halve the wait for each addition.
template <class V>
[[gnu::always_inline]] inline V sum_entries(Index size, const auto& term) {
  V even(0.0), odd(0.0);
  Index p = 0;
  for (; p + 1 < size; p += 2) {
    even += term(p);
    odd += term(p + 1);
  }
  return p < size ? (even + term(p)) + odd : even + odd;
}

template <class T>
void score_sparse(const Csr<T>& block, const LinearModel& model, Matrix<const double> by_feature,
                  Matrix<double> scores) {
  const Index outputs = model.coef.rows;
  for (Index c = 0; c < outputs; c += by_feature.data ? kDoubles : 1) {
    const double* coef = by_feature.data ? by_feature.data + c : model.coef.row(c);
    for (Index i = 0; i < block.rows; ++i) {
      const SparseRow<T> row = block.row(i);
      if (by_feature.data) {
        double sums[kDoubles];
        sum_entries<Doubles>(row.size, [&](Index p) {
          return load(coef + row.columns[p] * by_feature.cols) * double{row.values[p]};
        }).store_unaligned(sums);
        for (Index lane = 0; lane < std::min(kDoubles, outputs - c); ++lane) {
          scores(c + lane, i) = sums[lane] + model.intercept[c + lane];
        }
      } else {
        const auto term = [&](Index p) { return coef[row.columns[p]] * row.values[p]; };
        scores(c, i) = sum_entries<double>(row.size, term) + model.intercept[c];
      }
    }
  }
}

constexpr ScoreKernels kScoreKernels{.score_block = score_block, .score_columns = score_columns};
template <class T>
constexpr SparseScoreKernels<T> kSparseScoreKernels{.score_block = score_sparse<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kScoreKernels)
NEARPLANE_EXPORT_KERNELS(kSparseScoreKernels<float>)
NEARPLANE_EXPORT_KERNELS(kSparseScoreKernels<double>)
