#include "simd/gram_kernels.hpp"

#include <cmath>

#include "simd/dense_reader.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

// A tile of sums fills three quarters of the registers.
constexpr Index kTileRows = kRegisters / 4;
constexpr Index kTileVectors = 3;
constexpr Index kSubsetPrefetchRows = 8;

// Columns are stored in groups as wide as a tile is high, each group running through all the rows,
// so that a product reads a few contiguous streams and uses the whole of each cache line.
constexpr Index kGroup = kTileRows;
constexpr Index kRowsPerTurn = 4;

double* column_of(const Panel& panel, Index j) {
  const Index within = j & (kGroup - 1);
  return panel.data + (j - within) * Panel::kColumnDoubles + within;
}

void pack_features(const DenseView& block, const double* shift, const double* scales, Panel panel) {
  read_vectors(block, [=](Index i, Index j, Doubles values) {
    double* to = kGroup == kDoubles ? panel.data + j * Panel::kColumnDoubles : column_of(panel, j);
    ((values - load(shift + j)) * scales[i]).store_aligned(to + i * kGroup);
  });
}

void pack_subset(const DenseView& X, const GramTerms& terms, Index begin, const double* scales,
                 const Panel& panel) {
  const Index last = std::ssize(terms.subset) - 1;
  for (Index i = 0; i < panel.rows; ++i) {
    const Index later = terms.subset[std::min(begin + i + kSubsetPrefetchRows, last)];
    Lookahead ahead(X.slice(later, later + 1));
    for (Index byte = 0; byte < X.cols * X.item_bytes; byte += kCacheLine) ahead.step();
    const Index row = terms.subset[begin + i];
    pack_features(X.slice(row, row + 1), terms.shift, scales + i,
                  {panel.data + i * kGroup, 1, panel.cols});
  }
}

// Returns the sum of the squares of what it stores.
double pack_target(const GramTerms terms, Index c, double shift, Index begin, Index count,
                   const double* scales, double* column) {
  const auto store = [&](Index i) {
    const double value = (terms.targets(terms.row(begin + i), c) - shift) * scales[i];
    column[i * kGroup] = value;
    return value * value;
  };
  double even = 0, odd = 0;
  Index i = 0;
  for (; i + 2 <= count; i += 2) {
    even += store(i);
    odd += store(i + 1);
  }
  return (i < count ? even + store(i) : even) + odd;
}

void pack(const DenseView& X, const GramTerms& terms, Index begin, const Panel& panel,
          double* target_squares) {
  double scales[Panel::kMaxRows];
  std::fill_n(scales, panel.rows, 1.0);
  if (!terms.weights.empty()) {
    for (Index i = 0; i < panel.rows; ++i) scales[i] = terms.weights[terms.row(begin + i)];
    for (Index i = 0; i < panel.rows; ++i) scales[i] = std::sqrt(scales[i]);
  }
  if (terms.subset.empty()) {
    pack_features(X.slice(begin, begin + panel.rows), terms.shift, scales, panel);
  } else {
    pack_subset(X, terms, begin, scales, panel);
  }
  double* ones = column_of(panel, X.cols);
#pragma GCC unroll 4
  for (Index i = 0; i < panel.rows; ++i) ones[i * kGroup] = scales[i];
  for (Index c = 0; c < terms.targets.cols; ++c) {
    target_squares[c] += pack_target(terms, c, terms.shift[X.cols + 1 + c], begin, panel.rows,
                                     scales, column_of(panel, X.cols + 1 + c));
  }
}

template <Index kRows, Index kVectors>
void add_tile(const Panel& panel, Index i, Index j, Lookahead& lookahead, Matrix<double> sums) {
  // Few sums would each wait for their own last addition, so they are split over alternate rows.
  constexpr Index kCopies = kRows * kVectors <= 6 ? 2 : 1;
  const double* left = column_of(panel, i);
  const double* right[kVectors];
  for (Index v = 0; v < kVectors; ++v) right[v] = column_of(panel, j + v * kDoubles);
  Doubles tiles[kCopies][kRows][kVectors];
#pragma GCC unroll 8
  for (Index r = 0; r < kRows; ++r) {
    __builtin_prefetch(&sums(i + r, j));
    __builtin_prefetch(&sums(i + r, j + kVectors * kDoubles - 1));
    for (Index v = 0; v < kVectors; ++v) {
      tiles[0][r][v] = 0.0;
      tiles[kCopies - 1][r][v] = 0.0;
    }
  }
  const auto add_row = [&](Index p, auto& tile) __attribute__((always_inline)) {
    Doubles values[kVectors];
    for (Index v = 0; v < kVectors; ++v) values[v] = Doubles::load_aligned(right[v] + p);
#pragma GCC unroll 8
    for (Index r = 0; r < kRows; ++r) {
      const Doubles factor(left[p + r]);
      for (Index v = 0; v < kVectors; ++v) tile[r][v] = xsimd::fma(factor, values[v], tile[r][v]);
    }
  };
  Lookahead ahead = lookahead;
  const Index end = panel.rows * kGroup;
  Index p = 0;
  for (; p + kRowsPerTurn * kGroup <= end; p += kRowsPerTurn * kGroup) {
    ahead.step<kGroup / 2>();
#pragma GCC unroll 4
    for (Index t = 0; t < kRowsPerTurn; ++t) add_row(p + t * kGroup, tiles[t % kCopies]);
  }
  for (; p < end; p += kGroup) add_row(p, tiles[0]);
  lookahead = ahead;
#pragma GCC unroll 8
  for (Index r = 0; r < kRows; ++r) {
    for (Index v = 0; v < kVectors; ++v) {
      double* to = &sums(i + r, j + v * kDoubles);
      if constexpr (kCopies == 2) tiles[0][r][v] += tiles[1][r][v];
      (Doubles::load_aligned(to) + tiles[0][r][v]).store_aligned(to);
    }
  }
}

template <Index kRows>
constexpr decltype(&add_tile<1, 1>) kTilesByWidth[kTileVectors] = {
    add_tile<kRows, 1>, add_tile<kRows, 2>, add_tile<kRows, 3>};

void add_products(const Panel& panel, SumsBlock block, const DenseView& next, Matrix<double> sums) {
  Lookahead ahead(next);
  for (Index j = block.left; j < block.right; j += kTileVectors * kDoubles) {
    for (Index i = std::max(block.top, j - j % kTileRows); i < block.bottom; i += kTileRows) {
      const Index rows = std::min(kTileRows, block.bottom - i);
      const Index cols = std::min(i + rows, block.right) - j;
      const Index vectors = std::min(kTileVectors, ceil_div(cols, kDoubles));
      const auto& tiles = rows <= 2   ? kTilesByWidth<2>
                          : rows <= 4 ? kTilesByWidth<4>
                                      : kTilesByWidth<kTileRows>;
      tiles[vectors - 1](panel, i, j, ahead, sums);
    }
  }
}

constexpr GramKernels kGramKernels{.pack = pack, .add_products = add_products};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kGramKernels)
