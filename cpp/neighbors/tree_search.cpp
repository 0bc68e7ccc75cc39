#include "neighbors/tree_search.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "neighbors/collectors.hpp"
#include "simd/tree_search_kernels.hpp"

namespace nearplane::neighbors {
namespace {

template <class T>
const TreeSearchKernels<T>& kernels() {
  return simd::kernels<TreeSearchKernels<T>>();
}

// Reads queries as the doubles that distances are measured from.
template <class T>
class QueryReader {
 public:
  explicit QueryReader(const TreeSearch<T>& search)
      : search_(search), is_cosine_(std::holds_alternative<Cosine>(search.metric)) {}

  // Returns false for a zero query under the cosine metric.
  bool read(Index query, double* values) const {
    const auto read_from = [&](const auto& queries) {
      const double scale = is_cosine_ ? inverse_norm(queries.row(query), queries.cols) : 1;
      for (Index j = 0; j < queries.cols; ++j) values[j] = queries(query, j) * scale;
      return scale != 0;
    };
    return std::visit(read_from, search_.queries);
  }

  void prefetch(Index query) const {
    std::visit([&](const auto& all) { __builtin_prefetch(all.row(query)); }, search_.queries);
  }

 private:
  const TreeSearch<T>& search_;
  bool is_cosine_;
};

// A counting sort, by as many leading bits of the position as the number of homes can use.
Buffer<Home> sort_homes(const Buffer<Home>& homes, Index n_points) {
  const auto bits = [](Index n) { return static_cast<int>(std::bit_width(std::uint64_t(n))); };
  const int shift = std::max(bits(n_points) - std::min(bits(homes.size()), 14), 4);
  const auto bucket = [&](const Home& home) {
    return std::clamp<Index>(home.first_point, 0, n_points) >> shift;
  };
  std::vector<std::int32_t> starts((n_points >> shift) + 2);
  for (const Home& home : homes) ++starts[bucket(home) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Buffer<Home> sorted(homes.size());
  for (const Home& home : homes) sorted[starts[bucket(home)]++] = home;
  return sorted;
}

// Queries that lie near each other, and so read the same leaves.
struct Batch {
  std::span<const Home> homes;
  Index first_query;  // Homes count from here.

  Index size() const { return std::ssize(homes); }
  Index lanes() const { return std::min(size(), kWalksAtOnce); }
  Index query(Index i) const { return first_query + homes[i].query; }
};

// Calls task(batch) until every query has been in one.
template <class T, class Task>
void for_nearby_queries(Context& context, const TreeSearch<T>& search, const Task& task) {
  const Index n_queries = search.n_queries(), features = search.tree.nodes.features;
  // Sorting a query for every point is enough, and more would push the results out of the cache.
  const Index block = std::clamp<Index>(search.tree.points.size, 1 << 15, 1 << 20);
  const QueryReader reader(search);
  for (Index first = 0; first < n_queries; first += block) {
    Buffer<Home> homes(std::min(block, n_queries - first));
    const Index share = ceil_div(homes.size(), context.threads());
    const Index batch = std::min({round_up(ceil_div(share, 8), kWalksAtOnce), share, Index{512}});
    context.parallel_blocks(homes.size(), batch, [&](Index begin, Index end, int) {
      Buffer<double> values((end - begin) * features);
      for (Index i = begin; i < end; ++i) {
        homes[i].query = static_cast<std::int32_t>(i);
        reader.read(first + i, &values[(i - begin) * features]);
      }
      kernels<T>().find_homes(search.tree.nodes, {values.data(), end - begin, features},
                              &homes[begin]);
    });
    const Buffer<Home> sorted = sort_homes(homes, search.tree.points.size);
    context.parallel_blocks(sorted.size(), batch, [&](Index begin, Index end, int) {
      task(Batch{{sorted.begin() + begin, sorted.begin() + end}, first});
    });
  }
}

class LongList final : public NearestSink {
 public:
  explicit LongList(Index k) : k_(k) { collector_.start_nearest(k); }

  double absorb(const double* distances, const std::int32_t* rows, Index count) override {
    for (Index i = 0; i < count; ++i) collector_.offer(distances[i], rows[i]);
    return collector_.bound();
  }

  void drain(double* distances, Index* indices) override {
    const auto nearest = collector_.by_distance();
    require_intact(std::ssize(nearest) == k_);
    for (const Neighbor& neighbor : nearest) {
      *distances++ = neighbor.distance, *indices++ = neighbor.index;
    }
    collector_.start_nearest(k_);
  }

 private:
  Collector collector_;
  Index k_;
};

constexpr Index kEveryPoint = std::numeric_limits<Index>::max();

struct CountingSink final : Sink {
  double absorb(const double* distances, const std::int32_t*, Index size) override {
    for (Index i = 0; i < size; ++i) count += distances[i] <= radius;
    return radius;
  }

  double radius = 0;
  Index count = 0;
};

struct ListingSink final : Sink {
  double absorb(const double* distances, const std::int32_t* rows, Index size) override {
    Index next = count;
    for (Index i = 0; i < size; ++i) {
      found[std::min<Index>(next, found.size() - 1)] = {distances[i], rows[i]};
      next += distances[i] <= radius;
    }
    count = next;
    return radius;
  }

  double radius = 0;
  Index count = 0;
  std::vector<Neighbor> found;  // Its last place takes whatever does not fit.
};

template <class Value>
void prefetch_row(Matrix<Value> results, Index query) {
  const Index size = std::min<Index>(results.cols, 32);
  for (Index i = 0; i < size; i += 8) __builtin_prefetch(results.row(query) + i, 1);
  __builtin_prefetch(results.row(query) + size - 1, 1);
}

// Walks for a batch of queries, a group at a time. open(lane, query, is_zero, request) sets a
// request's radius and sink, and close(lane, query) takes its results. Returns the points measured.
template <class T, class Open, class Close>
Index walk_batch(Context& context, const TreeSearch<T>& search, const Batch& batch, Index wanted,
                 const Open& open, const Close& close) {
  const auto walker = kernels<T>().make_walker(context, search.tree, search.metric, wanted);
  const QueryReader reader(search);
  const Index features = search.tree.nodes.features;
  Buffer<double> values(batch.lanes() * features);
  Request requests[kWalksAtOnce];
  for (Index begin = 0; begin < batch.size(); begin += kWalksAtOnce) {
    const Index size = std::min(kWalksAtOnce, batch.size() - begin);
    for (Index lane = 0; lane < size; ++lane) {
      const Index i = begin + lane;
      reader.prefetch(batch.query(std::min(i + kWalksAtOnce, batch.size() - 1)));
      const bool is_zero = !reader.read(batch.query(i), &values[lane * features]);
      requests[lane] = {&values[lane * features], batch.homes[i].path, kInfinity, nullptr};
      open(lane, batch.query(i), is_zero, requests[lane]);
    }
    walker->walk({requests, requests + size});
    for (Index lane = 0; lane < size; ++lane) close(lane, batch.query(begin + lane));
  }
  return walker->measured();
}

// Calls take(query, list, size) with the matches in the order of index, or with a null list if
// there are more than room_for(query). A query with no room is searched only at radius 0.
template <class T, class Room, class Take>
void list_within(Context& context, const TreeSearch<T>& search, std::span<const double> radii,
                 const Room& room_for, const Take& take) {
  for_nearby_queries(context, search, [&](const Batch& batch) {
    ListingSink sinks[kWalksAtOnce];
    std::vector<Neighbor> spare;
    const auto open = [&](Index lane, Index query, bool, Request& request) {
      request.radius = sinks[lane].radius = room_for(query) > 0 ? radii[query] : 0;
      request.sink = &sinks[lane];
      sinks[lane].found.resize(room_for(query) + 1);
    };
    const auto close = [&](Index lane, Index query) {
      const Index size = std::exchange(sinks[lane].count, 0), n_rows = search.tree.points.size;
      if (size > room_for(query)) return take(query, nullptr, size);
      spare.resize(std::max(size, std::ssize(spare)));
      take(query, sort_by_index(context, sinks[lane].found.data(), spare.data(), size, n_rows),
           size);
    };
    walk_batch(context, search, batch, kEveryPoint, open, close);
  });
}

}  // namespace

template <class T>
Index tree_nearest(Context& context, const TreeSearch<T>& search, Matrix<double> distances,
                   Matrix<Index> indices) {
  const Index k = indices.cols;
  std::atomic<Index> measured = 0;
  for_nearby_queries(context, search, [&](const Batch& batch) {
    std::unique_ptr<NearestSink> lists[kWalksAtOnce];
    for (auto& list : std::span(lists, batch.lanes())) {
      list = kernels<T>().make_short_list(k, search.tree.points.size);
      if (!list) list = std::make_unique<LongList>(k);
    }
    const auto open = [&](Index lane, Index query, bool is_zero, Request& request) {
      prefetch_row(distances, query);
      prefetch_row(indices, query);
      request.sink = lists[lane].get();
      if (!is_zero) return;
      // Every point is at distance 1, and a walk would have to visit them all.
      request.radius = -1;
      const double distance = 1;
      for (std::int32_t row = 0; row < k; ++row) request.sink->absorb(&distance, &row, 1);
    };
    const auto close = [&](Index lane, Index query) {
      if (k > 1 << 10) context.poll();
      lists[lane]->drain(distances.row(query), indices.row(query));
    };
    measured += walk_batch(context, search, batch, k, open, close);
  });
  return measured;
}

template <class T>
void tree_count_within(Context& context, const TreeSearch<T>& search, std::span<const double> radii,
                       std::span<Index> counts) {
  for_nearby_queries(context, search, [&](const Batch& batch) {
    CountingSink sinks[kWalksAtOnce];
    const auto open = [&](Index lane, Index query, bool, Request& request) {
      request.radius = sinks[lane].radius = radii[query];
      request.sink = &sinks[lane];
    };
    const auto close = [&](Index lane, Index query) {
      counts[query] = std::exchange(sinks[lane].count, 0);
    };
    walk_batch(context, search, batch, kEveryPoint, open, close);
  });
}

// A short list is kept from the first walk. A long one is only counted there, and found again once
// it has its place, which costs less than growing it and halves the memory.
template <class T>
void tree_within(Context& context, const TreeSearch<T>& search, std::span<const double> radii,
                 const MakeRagged& allocate) {
  // The more features, the dearer a walk is beside the memory for a list.
  const Index longest_kept = 12 + 4 * search.tree.nodes.features;
  const Index n_queries = search.n_queries();
  std::vector<Index> offsets(n_queries + 1);
  std::vector<std::vector<Neighbor>> kept(n_queries);
  const auto keep = [&](Index query, const Neighbor* list, Index size) {
    offsets[query + 1] = size;
    if (list) kept[query].assign(list, list + size);
  };
  list_within(context, search, radii, [&](Index) { return longest_kept; }, keep);
  const bool any_long = std::ranges::max(offsets) > longest_kept;
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  const RaggedNeighbors matches = allocate(offsets);
  move_lists(context, kept, matches);
  if (!any_long) return;
  const auto is_long = [&](Index query) { return matches.size_of(query) > longest_kept; };
  const auto room_for = [&](Index query) { return is_long(query) ? matches.size_of(query) : 0; };
  list_within(context, search, radii, room_for, [&](Index query, const Neighbor* list, Index size) {
    if (!is_long(query)) return;
    require_intact(size == matches.size_of(query));
    matches.assign(query, list);
  });
}

#define NEARPLANE_INSTANTIATE(T)                                                              \
  template Index tree_nearest(Context&, const TreeSearch<T>&, Matrix<double>, Matrix<Index>); \
  template void tree_within(Context&, const TreeSearch<T>&, std::span<const double>,          \
                            const MakeRagged&);                                               \
  template void tree_count_within(Context&, const TreeSearch<T>&, std::span<const double>,    \
                                  std::span<Index>);
NEARPLANE_INSTANTIATE(float)
NEARPLANE_INSTANTIATE(double)

}  // namespace nearplane::neighbors
