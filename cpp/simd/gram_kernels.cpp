#include "simd/gram_kernels.hpp"

#include <cmath>

#include "simd/dense_reader.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

// A tile of sums fills three quarters of the registers.
constexpr Index kTileRows = kRegisters / 4;
constexpr Index kTileVectors = 3;
constexpr Index kSubsetPrefetchRows = 8;

void pack_features(const DenseView& block, const double* shift, const double* scales, Panel panel) {
  read_vectors(block, [=](Index i, Index j, Doubles values) {
    const std::size_t column = j;  // Unsigned division is a shift.
    double* to = panel.data + column / Panel::kGroup * Panel::kGroupStride + column % Panel::kGroup;
    ((values - load(shift + j)) * scales[i]).store_aligned(to + i * Panel::kGroup);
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
                  {panel.data + i * Panel::kGroup, 1, panel.cols});
  }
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
  double* ones = panel.column(X.cols);
  for (Index i = 0; i < panel.rows; ++i) ones[i * Panel::kGroup] = scales[i];
  for (Index c = 0; c < terms.targets.cols; ++c) {
    double* column = panel.column(X.cols + 1 + c);
    const double shift = terms.shift[X.cols + 1 + c];
    double squares = 0;
    for (Index i = 0; i < panel.rows; ++i) {
      const double value = (terms.targets(terms.row(begin + i), c) - shift) * scales[i];
      column[i * Panel::kGroup] = value;
      squares += value * value;
    }
    target_squares[c] += squares;
  }
}

template <Index kRows, Index kVectors>
void add_tile(const Panel& panel, Index i, Index j, Lookahead& lookahead, Matrix<double> sums) {
  const double* left = panel.column(i);
  const double* right[kVectors];
  for (Index v = 0; v < kVectors; ++v) right[v] = panel.column(j + v * kDoubles);
  Doubles tile[kRows][kVectors];
#pragma GCC unroll 8
  for (Index r = 0; r < kRows; ++r) {
    for (Index v = 0; v < kVectors; ++v) tile[r][v] = 0.0;
  }
  Lookahead ahead = lookahead;
  for (Index p = 0, end = panel.rows * Panel::kGroup; p < end; p += Panel::kGroup) {
    ahead.step();
    Doubles values[kVectors];
    for (Index v = 0; v < kVectors; ++v) values[v] = Doubles::load_aligned(right[v] + p);
#pragma GCC unroll 8
    for (Index r = 0; r < kRows; ++r) {
      const Doubles factor(left[p + r]);
      for (Index v = 0; v < kVectors; ++v) tile[r][v] = xsimd::fma(factor, values[v], tile[r][v]);
    }
  }
  lookahead = ahead;
#pragma GCC unroll 8
  for (Index r = 0; r < kRows; ++r) {
    for (Index v = 0; v < kVectors; ++v) {
      double* to = &sums(i + r, j + v * kDoubles);
      (Doubles::load_aligned(to) + tile[r][v]).store_aligned(to);
    }
  }
}

template <Index kRows>
constexpr decltype(&add_tile<1, 1>) kTilesByWidth[kTileVectors] = {
    add_tile<kRows, 1>, add_tile<kRows, 2>, add_tile<kRows, 3>};

void add_products(const Panel& panel, Index begin, Index end, const DenseView& next,
                  Matrix<double> sums) {
  Lookahead ahead(next);
  for (Index j = begin; j < end; j += kTileVectors * kDoubles) {
    for (Index i = j / kTileRows * kTileRows; i < panel.cols; i += kTileRows) {
      const Index rows = std::min(kTileRows, panel.cols - i);
      const Index vectors = std::min(kTileVectors, ceil_div(std::min(i + rows, end) - j, kDoubles));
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
