#include "svm/expansion.hpp"

#include <algorithm>
#include <optional>

namespace nearplane::svm {
namespace {

// Calls visit(tile, first row, rows, first column, columns) for every tile of the matrix.
template <class T, class Visit>
void for_each_tile(Context& context, const Points<T>& points, Ids rows, Ids columns,
                   const Visit& visit) {
  std::vector<std::optional<Tile<T>>> tiles(context.threads());
  const Index size = std::ssize(columns), width = task_width(context, points, size);
  context.parallel_blocks(size, width, [&](Index begin, Index end, int slot) {
    Tile<T>& tile = tiles[slot] ? *tiles[slot] : tiles[slot].emplace(points);
    tile.assign(points, columns.subspan(begin, end - begin));
    for (Index first = 0; first < std::ssize(rows); first += kTileRows) {
      if (first % (16 * kTileRows) == 0) context.poll();
      const Index count = std::min(kTileRows, std::ssize(rows) - first);
      tile.fill(rows.subspan(first, count));
      visit(tile, first, count, begin, end - begin);
    }
  });
}

}  // namespace

template <class T>
std::vector<double> evaluate(Context& context, const Points<T>& points, const Expansion& f,
                             Ids columns) {
  std::vector<double> sums(round_up(std::ssize(columns), kPadding));
  if (!f.rows.empty()) {
    for_each_tile(context, points, f.rows, columns,
                  [&](const Tile<T>& tile, Index row, Index, Index column, Index) {
                    tile.add_to(&sums[column], &f.weights[row]);
                  });
  }
  sums.resize(columns.size());
  return sums;
}

template <class T>
void fill_matrix(Context& context, const Points<T>& points, Ids rows, Ids columns, Matrix<T> out) {
  for_each_tile(context, points, rows, columns,
                [&](const Tile<T>& tile, Index row, Index count, Index column, Index width) {
                  for (Index r = 0; r < count; ++r) {
                    std::copy_n(tile.row(r), width, &out(row + r, column));
                  }
                });
}

template std::vector<double> evaluate(Context&, const Points<float>&, const Expansion&, Ids);
template std::vector<double> evaluate(Context&, const Points<double>&, const Expansion&, Ids);
template void fill_matrix(Context&, const Points<float>&, Ids, Ids, Matrix<float>);
template void fill_matrix(Context&, const Points<double>&, Ids, Ids, Matrix<double>);

}  // namespace nearplane::svm
