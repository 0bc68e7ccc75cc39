#include "neighbors/ragged.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

namespace nearplane::neighbors {
namespace {

constexpr Index kLongestUnpolledSort = 1 << 17;

// A merge sort, as far down as std::sort would keep Ctrl-C waiting.
void sort_politely(Context& context, Neighbor* begin, Neighbor* end) {
  if (end - begin <= kLongestUnpolledSort) return std::sort(begin, end);
  Neighbor* middle = begin + (end - begin) / 2;
  sort_politely(context, begin, middle);
  sort_politely(context, middle, end);
  context.poll();
  std::inplace_merge(begin, middle, end);
}

}  // namespace

void move_lists(Context& context, std::span<std::vector<Neighbor>> lists,
                const RaggedNeighbors& places) {
  context.parallel_blocks(std::ssize(lists), places.batch_size(), [&](Index begin, Index end, int) {
    for (Index query = begin; query < end; ++query) {
      const std::vector<Neighbor> list = std::move(lists[query]);
      if (!list.empty()) places.assign(query, list.data());
    }
  });
}

// A radix sort, with digits about as many as the neighbours. It is several times as fast as
// comparing, which would otherwise take most of a wide search's time.
const Neighbor* sort_by_index(Context& context, Neighbor* neighbors, Neighbor* spare, Index size,
                              Index n_rows) {
  constexpr Index kFewestForRadix = 20, kWidestDigit = 11;
  if (size < kFewestForRadix) {
    std::ranges::sort(neighbors, neighbors + size, {}, &Neighbor::index);
    return neighbors;
  }
  const auto bits_of = [](Index n) -> Index { return std::bit_width(std::uint64_t(n)); };
  const Index bits = bits_of(n_rows);
  const Index width = ceil_div(bits, ceil_div(bits, std::min(bits_of(size) + 1, kWidestDigit)));
  const Index digits = Index{1} << width;
  std::int32_t starts[1 << kWidestDigit];
  for (Index shift = 0; shift < bits; shift += width) {
    if (size > kLongestUnpolledSort) context.poll();
    const auto digit = [&](Index i) { return neighbors[i].index >> shift & (digits - 1); };
    std::fill_n(starts, digits, 0);
    for (Index i = 0; i < size; ++i) ++starts[digit(i)];
    std::exclusive_scan(starts, starts + digits, starts, 0);
    for (Index i = 0; i < size; ++i) spare[starts[digit(i)]++] = neighbors[i];
    std::swap(neighbors, spare);
  }
  return neighbors;
}

void sort_by_distance(Context& context, const RaggedNeighbors& lists) {
  const Index n_queries = std::ssize(lists.offsets) - 1;
  context.parallel_blocks(n_queries, lists.batch_size(), [&](Index begin, Index end, int) {
    std::vector<Neighbor> neighbors;
    for (Index query = begin; query < end; ++query) {
      if (lists.size_of(query) > 1 << 10) context.poll();
      neighbors.clear();
      for (Index i = lists.offsets[query]; i < lists.offsets[query + 1]; ++i) {
        neighbors.push_back({lists.distances[i], lists.indices[i]});
      }
      sort_politely(context, neighbors.data(), neighbors.data() + neighbors.size());
      lists.assign(query, neighbors.data());
    }
  });
}

}  // namespace nearplane::neighbors
