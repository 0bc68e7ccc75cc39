#include "neighbors/tree_builder.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>

#include "neighbors/distance.hpp"
#include "simd/tree_build_kernels.hpp"

namespace nearplane::neighbors {
namespace {

// The points [begin, end), and the two halves they were split into.
struct Cell {
  Index begin = 0;
  Index end = 0;
  int depth = 0;
  // How many children of its node this cell makes up.
  int width = 1;
  std::unique_ptr<std::array<Cell, 2>> halves;

  Index size() const { return end - begin; }
};

template <class T>
class Splitter {
 public:
  Splitter(Context& context, const TreePoints<T>& points, Index leaf_size)
      : context_(context), points_(points), leaf_size_(leaf_size) {}

  // Returns false for a leaf: a small cell, or one whose points are all equal.
  bool split(Cell& cell) const {
    if (cell.size() <= leaf_size_) return false;
    if (cell.size() * points_.columns.rows > kValuesBetweenPolls) context_.poll();
    Cut<T> cut = kernels_.mean_cut(points_.columns, cell.begin, cell.end);
    const bool has_mean = cut.feature >= 0;
    if (!has_mean) cut.feature = widest_feature(cell);
    if (cut.feature < 0) return false;

    Index middle = cell.begin + cell.size() / 2;
    if (cell.depth < kDeepestCut) {
      Index left = has_mean && !is_lopsided(cell) ? count_left(cell, cut) : 0;
      if (left == 0 || left == cell.size()) left = move_to_median(cell, cut);
      middle = cell.begin + left;
      kernels_.partition(context_, points_, cut, cell.begin, middle, cell.end);
    }
    cell.halves = std::make_unique<std::array<Cell, 2>>(
        std::array{Cell{cell.begin, middle, cell.depth + 1, 1, {}},
                   Cell{middle, cell.end, cell.depth + 1, 1, {}}});
    return true;
  }

  void split_fully(Cell& cell) const {
    if (!split(cell)) return;
    for (Cell& half : *cell.halves) split_fully(half);
  }

 private:
  static constexpr Index kValuesBetweenPolls = 1 << 14;
  // On one-hot data every cut peels off a few points. Past this depth cells are halved as they
  // lie, which is still correct because searches go by the boxes.
  static constexpr int kDeepestCut = kMaxTreeDepth - 32;

  const T* values(const Cell& cell, Index feature) const {
    return points_.columns.row(feature) + cell.begin;
  }

  Index count_left(const Cell& cell, Cut<T> cut) const {
    return kernels_.count_below(values(cell, cut.feature), cell.size(), cut.threshold);
  }

  // Means follow gaps and outliers better than medians do, but make slow progress on long tails.
  bool is_lopsided(const Cell& cell) const {
    const auto halvings = std::bit_width(static_cast<std::uint64_t>(points_.size / cell.size()));
    return cell.depth > 2 * static_cast<int>(halvings) + 6;
  }

  // -1 if all the points are equal.
  Index widest_feature(const Cell& cell) const {
    Index widest = -1;
    T most = 0;
    for (Index feature = 0; feature < points_.columns.rows; ++feature) {
      if (cell.size() > kValuesBetweenPolls) context_.poll();
      const auto [lower, upper] = kernels_.extent(values(cell, feature), cell.size());
      if (upper - lower > most) most = upper - lower, widest = feature;
    }
    return widest;
  }

  // Moves the cut to the side of a sampled median that splits more evenly. Returns count_left.
  Index move_to_median(const Cell& cell, Cut<T>& cut) const {
    constexpr Index kSample = 31;
    std::array<T, kSample> sample;
    for (Index i = 0; i < kSample; ++i) {
      sample[i] = values(cell, cut.feature)[i * cell.size() / kSample];
    }
    std::nth_element(sample.begin(), sample.begin() + kSample / 2, sample.end());
    cut.threshold = sample[kSample / 2];
    const Cut<T> above{cut.feature,
                       std::nextafter(cut.threshold, std::numeric_limits<T>::infinity())};
    const Index smaller = count_left(cell, cut), not_larger = count_left(cell, above);
    if (smaller >= cell.size() - not_larger) return smaller;
    cut = above;
    return not_larger;
  }

  Context& context_;
  const TreePoints<T>& points_;
  Index leaf_size_;
  const TreeBuildKernels<T>& kernels_ = simd::kernels<TreeBuildKernels<T>>();
};

template <class T>
void copy_by_column(Context& context, Matrix<const T> X, const TreePoints<T>& points) {
  // A tile of rows stays in the cache while each of its columns is written.
  const Index tile = std::max<Index>(16, 4096 / X.cols);
  context.parallel_blocks(X.rows, 16 * tile, [&](Index begin, Index end, int) {
    for (Index first = begin; first < end; first += tile) {
      const Index last = std::min(end, first + tile);
      for (Index j = 0; j < X.cols; ++j) {
        for (Index i = first; i < last; ++i) points.columns(j, i) = X(i, j);
      }
    }
    std::iota(points.rows + begin, points.rows + end, static_cast<std::int32_t>(begin));
  });
  for (Index j = 0; j < X.cols; ++j) {
    std::fill(points.columns.row(j) + X.rows, points.columns.row(j + 1), T{0});
  }
}

// Splits the top levels one at a time, until there are enough subtrees to keep every thread busy.
template <class T>
void split_in_parallel(Context& context, const Splitter<T>& splitter, Cell& root) {
  const Index subtree_size = std::max<Index>(2048, root.size() / (8 * context.threads()));
  std::vector<Cell*> level{&root};
  while (!level.empty()) {
    context.parallel_for(std::ssize(level), [&](Index i, int) {
      if (level[i]->size() <= subtree_size) return splitter.split_fully(*level[i]);
      splitter.split(*level[i]);
    });
    std::vector<Cell*> next;
    for (const Cell* cell : level) {
      if (cell->size() <= subtree_size || !cell->halves) continue;
      for (Cell& half : *cell->halves) next.push_back(&half);
    }
    level = std::move(next);
  }
}

// Decides from the leaves upwards which cells become nodes, so that the many low ones are full.
// Those that do are left with a width of 1.
void group_cells(Cell& cell) {
  if (!cell.halves) return;
  auto& [left, right] = *cell.halves;
  group_cells(left);
  group_cells(right);
  if (left.width + right.width > kFanout) left.width = right.width = 1;
  cell.width = left.width + right.width;
}

Child append_node(const Cell& cell, std::vector<Child>& children);

void fill_children(const Cell& cell, std::vector<Child>& children, std::size_t& slot) {
  if (cell.width > 1) {
    for (const Cell& half : *cell.halves) fill_children(half, children, slot);
  } else if (cell.halves) {
    const Child node = append_node(cell, children);
    children[slot++] = node;
  } else {
    children[slot++] = {static_cast<std::int32_t>(cell.begin),
                        static_cast<std::int32_t>(cell.size())};
  }
}

Child append_node(const Cell& cell, std::vector<Child>& children) {
  std::size_t slot = children.size();
  const Child node{static_cast<std::int32_t>(slot / kFanout), Child::kInner};
  children.resize(slot + kFanout);
  if (cell.halves) {
    for (const Cell& half : *cell.halves) fill_children(half, children, slot);
  } else {
    fill_children(cell, children, slot);
  }
  return node;
}

// Puts the rows of each run of equal points in order, so that a search need only read its first
// k. One pass over all rows costs less than sorting when most of them are in runs.
void order_runs(Context& context, std::span<const Child> children, Index leaf_size,
                std::span<std::int32_t> rows) {
  std::vector<std::int32_t> run_of_row, next_position;
  for (const Child& leaf : children) {
    if (leaf.count <= leaf_size) continue;
    context.poll();
    run_of_row.resize(rows.size(), -1);
    for (const std::int32_t row : rows.subspan(leaf.first, leaf.count)) {
      run_of_row[row] = static_cast<std::int32_t>(next_position.size());
    }
    next_position.push_back(leaf.first);
  }
  for (std::int32_t row = 0; row < std::ssize(run_of_row); ++row) {
    if (row % (1 << 20) == 0) context.poll();
    if (run_of_row[row] >= 0) rows[next_position[run_of_row[row]]++] = row;
  }
}

}  // namespace

template <class T>
std::vector<Child> arrange_tree(Context& context, Matrix<const T> X, Index leaf_size,
                                const TreePoints<T>& points) {
  copy_by_column(context, X, points);
  Cell root{0, X.rows, 0, 1, {}};
  split_in_parallel(context, Splitter<T>(context, points, leaf_size), root);
  group_cells(root);
  std::vector<Child> children;
  append_node(root, children);
  order_runs(context, children, leaf_size, {points.rows, static_cast<std::size_t>(X.rows)});
  return children;
}

template <class T>
void bound_tree(Context& context, Matrix<const T> columns, std::span<const Child> children,
                double* boxes) {
  const auto extent = simd::kernels<TreeBuildKernels<T>>().extent;
  const Index features = columns.rows, slots = std::ssize(children);
  const auto side = [&](Index slot, Index feature, int upper) -> double& {
    return boxes[((slot / kFanout * features + feature) * 2 + upper) * kFanout + slot % kFanout];
  };
  context.parallel_blocks(slots, 16 * kFanout, [&](Index begin, Index end, int) {
    for (Index feature = 0; feature < features; ++feature) {
      for (Index slot = begin; slot < end; ++slot) {
        const auto [first, count] = children[slot];
        const Interval<T> box = count > 0 ? extent(columns.row(feature) + first, count)
                                          : Interval<T>{T(kInfinity), T(-kInfinity)};
        side(slot, feature, 0) = box.lower;
        side(slot, feature, 1) = box.upper;
      }
    }
  });
  for (Index slot = slots - 1; slot >= 0; --slot) {
    if (slot % 4096 == 0) context.poll();
    if (children[slot].count != Child::kInner) continue;
    for (Index feature = 0; feature < features; ++feature) {
      const double* lowers = &side(Index{children[slot].first} * kFanout, feature, 0);
      const double* uppers = lowers + kFanout;
      side(slot, feature, 0) = *std::min_element(lowers, lowers + kFanout);
      side(slot, feature, 1) = *std::max_element(uppers, uppers + kFanout);
    }
  }
}

template std::vector<Child> arrange_tree(Context&, Matrix<const float>, Index,
                                         const TreePoints<float>&);
template std::vector<Child> arrange_tree(Context&, Matrix<const double>, Index,
                                         const TreePoints<double>&);
template void bound_tree(Context&, Matrix<const float>, std::span<const Child>, double*);
template void bound_tree(Context&, Matrix<const double>, std::span<const Child>, double*);

}  // namespace nearplane::neighbors
