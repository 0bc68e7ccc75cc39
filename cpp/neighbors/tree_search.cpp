#include "neighbors/tree_search.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <numeric>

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

// Calls task(homes) on batches of queries that lie near each other, and so read the same leaves
// and take the same branches.
template <class T, class Task>
void for_nearby_queries(Context& context, const TreeSearch<T>& search, const Task& task) {
  const Index n_queries = search.n_queries(), features = search.tree.nodes.features;
  // Sorting a query for every point is enough, and more would push the results out of the cache.
  const Index block = std::clamp<Index>(search.tree.points.size, 1 << 15, 1 << 20);
  const QueryReader reader(search);
  for (Index first = 0; first < n_queries; first += block) {
    Buffer<Home> homes(std::min(block, n_queries - first));
    const Index batch = std::clamp<Index>(homes.size() / (8 * context.threads()), 4, 512);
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
      task(first, std::span(sorted.begin() + begin, sorted.begin() + end));
    });
  }
}

class CollectorSink : public NearestSink {
 public:
  explicit CollectorSink(Index k) : k_(k) { collector.start_nearest(k); }

  double absorb(const double* distances, const std::int32_t* rows, Index count) override {
    for (Index i = 0; i < count; ++i) collector.offer(distances[i], rows[i]);
    return collector.bound();
  }

  void drain(double* distances, Index* indices) override {
    const auto nearest = collector.by_distance();
    require_intact(std::ssize(nearest) == k_);
    for (const Neighbor& neighbor : nearest) {
      *distances++ = neighbor.distance, *indices++ = neighbor.index;
    }
    collector.start_nearest(k_);
  }

  Collector collector;

 private:
  Index k_;
};

struct CountingSink final : Sink {
  explicit CountingSink(double within) : radius(within) {}

  double absorb(const double* distances, const std::int32_t*, Index size) override {
    for (Index i = 0; i < size; ++i) count += distances[i] <= radius;
    return radius;
  }

  double radius;
  Index count = 0;
};

// Fetches ahead for a batch whose queries and results lie scattered in memory.
constexpr std::size_t kPrefetchDistance = 4;

template <class Value>
void prefetch_row(Matrix<Value> results, Index query) {
  const Index size = std::min(results.cols, kLongestShortList);
  for (Index i = 0; i < size; i += 8) __builtin_prefetch(results.row(query) + i, 1);
  __builtin_prefetch(results.row(query) + size - 1, 1);
}

}  // namespace

template <class T>
Index tree_nearest(Context& context, const TreeSearch<T>& search, Matrix<double> distances,
                   Matrix<Index> indices) {
  const Index k = indices.cols;
  const QueryReader reader(search);
  std::atomic<Index> measured = 0;
  for_nearby_queries(context, search, [&](Index first, std::span<const Home> homes) {
    const auto walker = kernels<T>().make_walker(context, search.tree, search.metric);
    const auto list = k <= kLongestShortList
                          ? kernels<T>().make_short_list(k, search.tree.points.size)
                          : std::make_unique<CollectorSink>(k);
    Buffer<double> values(search.tree.nodes.features);
    for (std::size_t i = 0; i < homes.size(); ++i) {
      const Index later = first + homes[std::min(i + kPrefetchDistance, homes.size() - 1)].query;
      reader.prefetch(later);
      prefetch_row(distances, later);
      prefetch_row(indices, later);
      const Index query = first + homes[i].query;
      if (reader.read(query, values.data())) {
        walker->walk(values.data(), homes[i].path, k, kInfinity, *list);
        list->drain(distances.row(query), indices.row(query));
      } else {  // Every point ties, and a walk would have to visit them all.
        std::fill_n(distances.row(query), k, 1.0);
        std::iota(indices.row(query), indices.row(query) + k, 0);
      }
    }
    measured += walker->measured();
  });
  return measured;
}

template <class T>
TreeMatches tree_within(Context& context, const TreeSearch<T>& search,
                        std::span<const double> radii) {
  struct Found {
    std::vector<Index> queries;
    std::vector<Neighbor> neighbors;
  };
  std::vector<Found> batches;
  std::mutex batches_mutex;
  std::vector<Index> offsets(radii.size() + 1);
  const QueryReader reader(search);
  for_nearby_queries(context, search, [&](Index first, std::span<const Home> homes) {
    const auto walker = kernels<T>().make_walker(context, search.tree, search.metric);
    CollectorSink sink(1);
    Buffer<double> values(search.tree.nodes.features);
    Found found;
    for (const Home& home : homes) {
      const Index query = first + home.query;
      reader.read(query, values.data());
      sink.collector.start_within(radii[query]);
      walker->walk(values.data(), 0, search.tree.points.size, radii[query], sink);
      const auto neighbors = sink.collector.by_index();
      offsets[query + 1] = std::ssize(neighbors);
      found.queries.push_back(query);
      found.neighbors.insert(found.neighbors.end(), neighbors.begin(), neighbors.end());
    }
    const std::lock_guard lock(batches_mutex);
    batches.push_back(std::move(found));
  });

  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  Buffer<Index> indices(offsets.back());
  Buffer<double> distances(offsets.back());
  context.parallel_for(std::ssize(batches), [&](Index batch, int) {
    const Found found = std::move(batches[batch]);
    const Neighbor* neighbor = found.neighbors.data();
    for (const Index query : found.queries) {
      context.poll();
      for (Index i = offsets[query]; i < offsets[query + 1]; ++i, ++neighbor) {
        indices[i] = neighbor->index, distances[i] = neighbor->distance;
      }
    }
  });
  return {std::move(offsets), std::move(indices), std::move(distances)};
}

template <class T>
void tree_count_within(Context& context, const TreeSearch<T>& search, std::span<const double> radii,
                       std::span<Index> counts) {
  const QueryReader reader(search);
  for_nearby_queries(context, search, [&](Index first, std::span<const Home> homes) {
    const auto walker = kernels<T>().make_walker(context, search.tree, search.metric);
    Buffer<double> values(search.tree.nodes.features);
    for (const Home& home : homes) {
      const Index query = first + home.query;
      reader.read(query, values.data());
      CountingSink sink(radii[query]);
      walker->walk(values.data(), 0, search.tree.points.size, radii[query], sink);
      counts[query] = sink.count;
    }
  });
}

#define NEARPLANE_INSTANTIATE(T)                                                              \
  template Index tree_nearest(Context&, const TreeSearch<T>&, Matrix<double>, Matrix<Index>); \
  template TreeMatches tree_within(Context&, const TreeSearch<T>&, std::span<const double>);  \
  template void tree_count_within(Context&, const TreeSearch<T>&, std::span<const double>,    \
                                  std::span<Index>);
NEARPLANE_INSTANTIATE(float)
NEARPLANE_INSTANTIATE(double)

}  // namespace nearplane::neighbors
