#include "linear/sliced_matrix.hpp"

#include <algorithm>
#include <numeric>

namespace nearplane {
namespace {

constexpr Index kPollValues = 1 << 18;

// Makes room for lines of these lengths, and returns where the first value of each belongs.
std::vector<Index> lay_out(Context& context, std::vector<Index> lengths, Slices& slices) {
  const Index count = std::ssize(lengths);
  std::vector<Index> next_place(std::ranges::max(lengths) + 1);
  for (const Index length : lengths) ++next_place[length];
  std::exclusive_scan(next_place.begin(), next_place.end(), next_place.begin(), Index{0});
  slices.places.resize(count);
  slices.offsets.assign(ceil_div(count, kSliceLines) + 1, 0);
  for (Index i = 0; i < count; ++i) {
    const Index place = slices.places[i] = next_place[lengths[i]]++;
    Index& size = slices.offsets[place / kSliceLines + 1];
    size = std::max(size, lengths[i] * kSliceLines);
  }
  std::partial_sum(slices.offsets.begin(), slices.offsets.end(), slices.offsets.begin());
  const Index size = slices.offsets.back();
  slices.values = Buffer<double>(size);
  slices.crossings = Buffer<std::uint32_t>(size);
  context.parallel_blocks(size, kPollValues, [&](Index begin, Index end, int) {
    std::fill_n(slices.values.data() + begin, end - begin, 0.0);
    std::fill_n(slices.crossings.data() + begin, end - begin, 0);
  });
  for (Index i = 0; i < count; ++i) {
    lengths[i] = slices.offsets[slices.places[i] / kSliceLines] + slices.places[i] % kSliceLines;
  }
  return lengths;
}

void append(Slices& slices, Index& position, Index crossing, double value) {
  slices.values[position] = value;
  slices.crossings[position] = static_cast<std::uint32_t>(crossing);
  position += kSliceLines;
}

}  // namespace

SlicedMatrix::SlicedMatrix(Context& context, const Csr<double>& X) {
  require(X.rows > 0 && X.cols > 0 && X.rows <= UINT32_MAX, "X has no rows or too many.");
  const auto for_each_value = [&](const auto& visit) {
    for (Index i = 0, polled = 0; i < X.rows; ++i) {
      for (Index p = X.offsets[i]; p < X.offsets[i + 1]; ++p) visit(i, X.columns[p], X.values[p]);
      if (X.offsets[i] < polled + kPollValues) continue;
      context.poll();
      polled = X.offsets[i];
    }
  };
  std::vector<Index> in_row(X.rows), in_column(X.cols);
  for (Index i = 0; i < X.rows; ++i) in_row[i] = X.row(i).size;
  for_each_value([&](Index, Index j, double) { ++in_column[j]; });
  in_row = lay_out(context, std::move(in_row), rows);
  in_column = lay_out(context, std::move(in_column), columns);
  for_each_value([&](Index i, Index j, double value) {
    append(rows, in_row[i], columns.places[j], value);
    append(columns, in_column[j], rows.places[i], value);
  });
}

}  // namespace nearplane
