#include "simd/tree_search_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/buffer.hpp"
#include "simd/bit_masks.hpp"
#include "simd/box_sums.hpp"
#include "simd/short_list.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using namespace neighbors;

constexpr Index kWidth = kLanes<double>;

// Takes a home one level down, and returns whether it is still at a node. Until it reaches a leaf,
// `first_point` is the number of that node.
bool descend(const TreeNodes& nodes, Home& home, int choice, int shift) {
  const Child child = nodes.children[Index{home.first_point} * kFanout + choice];
  home.path += static_cast<std::uint64_t>(kFanout - 1 + choice) << shift;
  home.first_point = child.first;
  return child.count == Child::kInner;
}

// A batch of queries goes down one level at a time, so that their waits for memory overlap.
[[gnu::flatten]] void find_homes(const TreeNodes& nodes, Matrix<const double> queries,
                                 Home* homes) {
  const auto sums_at = [&](const Home& home, const double* point) {
    require_intact(home.first_point >= 0 && home.first_point < nodes.size);
    return BoxSums(Euclidean{}, nodes, home.first_point, point);
  };
  Hull hull(queries.cols);
  for (Index begin = 0; begin < queries.rows; begin += kWordBits) {
    const Index size = std::min(kWordBits, queries.rows - begin);
    // Queries often come in the order of a scan or a track. They go as one while a box holds all.
    hull.enclose(size, [&](Index i) { return queries.row(begin + i); });
    Home shared{.path = 1, .first_point = 0, .query = 0};
    int shift = 0;
    bool at_node = true;
    for (; at_node && shift + 3 < kWordBits; shift += 3) {
      const unsigned holding =
          sums_at(shared, hull.lower()).at_most(0.0) & sums_at(shared, hull.upper()).at_most(0.0);
      if (holding == 0) break;
      at_node = descend(nodes, shared, std::countr_zero(holding), shift);
    }
    for (Home& home : std::span(homes + begin, size)) {
      home.path = shared.path, home.first_point = shared.first_point;
    }
    std::uint64_t descending = at_node ? low_bits(size) : 0;
    for (; descending != 0 && shift + 3 < kWordBits; shift += 3) {
      for_each_bit(descending, [&](Index i) {
        Home& home = homes[begin + i];
        const int choice = sums_at(home, queries.row(begin + i)).nearest(low_bits(kFanout));
        descending ^= std::uint64_t{!descend(nodes, home, choice, shift)} << i;
      });
    }
  }
}

// Powers are slow, so Euclidean sums do the pruning: that distance is at most `stretch` times the
// Minkowski one (Hoelder's inequality).
struct FilteredMinkowski : Euclidean {
  FilteredMinkowski(const Minkowski& metric, Index features)
      : exact(metric), stretch(std::pow(features, std::max(0.5 - 1 / metric.p, 0.0)) + 1e-6) {}

  template <class Pair>
  double finish(double, const Pair& pair) const {
    return distance(exact, pair);
  }
  double limit(double bound) const { return Euclidean::limit(bound * stretch); }
  // finish takes as long as measuring about this many points.
  Index finish_cost() const { return exact.whole_p ? 16 : 80; }

  Minkowski exact;
  double stretch;
};

// A node on a walk's stack, with the children that are still to be visited.
struct Frame {
  BoxSums sums;
  Index node;
  unsigned pending;
};

// The state of one depth-first search.
struct Walk {
  alignas(64) double sums[kWordBits];  // Of the points from `begin` on.
  Request request;
  double limit;
  Frame* top;  // One past the stack. The frames of all walks are interleaved.
  Index parent;
  Child child;  // What is left of the child being visited.
  Index begin;
  Index size;
  std::uint64_t candidates;
  bool has_plain_roots;
};

// A set of walks, one bit each. A list would be written at addresses that wait on each step's
// result, and where speculative store bypass is disabled, as in many virtual machines, the next
// walk's loads would wait too.
using Walks = std::uint64_t;

constexpr Walks only_if(bool condition, Index walk) { return Walks{condition} << walk; }

// One walk is a long chain of steps, each of which waits for the last and ends in a branch that
// cannot be predicted. So several advance in rounds: a loop takes one kind of step for all that
// need it, and sorts them into the sets for the next. Their steps then overlap.
template <class T, class Metric>
class TreeWalker final : public Walker {
 public:
  TreeWalker(Context& context, const KdTree<T>& tree, const Metric& metric, Index wanted)
      : context_(context), tree_(tree), metric_(metric), wanted_(wanted) {}

  // Each home leaf comes first, so that the rest of the tree meets a limit that is nearly final.
  [[gnu::flatten]] void walk(std::span<const Request> requests) override {
    const Walks all = low_bits(std::ssize(requests));
    for_each_bit(all, [&](Index i) { start(i, requests[i]); });
    Walks at_node = visit_leaves(all);
    const std::uint64_t settled = settled_levels(requests);
    for_each_bit(all, [&](Index i) {
      int level = 0;
      follow_path(requests[i].path, [&](Index node, int taken) {
        if (!(settled >> level++ & 1)) push_frame(walks_[i], node, low_bits(kFanout) ^ 1u << taken);
      });
    });
    for (Walks active = all; active != 0; at_node = visit_leaves(active)) {
      for_each_bit(at_node, [&](Index i) {
        // Parents come first, so no walk goes round in circles.
        require_intact(walks_[i].child.first > walks_[i].parent);
        push_frame(walks_[i], walks_[i].child.first, low_bits(kFanout));
      });
      Walks popping = 0;
      for_each_bit(active, [&](Index i) {
        const bool in_leaf = walks_[i].child.count > 0, has_frame = walks_[i].top != &frames_[i];
        popping |= only_if(has_frame & !in_leaf, i);
        active ^= only_if(!has_frame & !in_leaf, i);
      });
      for_each_bit(popping, [&](Index i) { pop_child(walks_[i]); });
      poll_now_and_then();
    }
  }

  Index measured() const override { return measured_; }

 private:
  static constexpr bool kIsScaled = std::is_same_v<Metric, Cosine>;
  // Points measured together; the columns' padding covers a group that runs past the last point.
  static constexpr Index kGroup = std::min(kColumnPadding, 8 * kWidth);
  static constexpr Index kValuesBetweenPolls = 1 << 18;
  // Rough selection needs more groups of points than there are neighbours to find.
  static constexpr Index kMostForRoughSelection = 26;

  void start(Index lane, const Request& request) {
    Walk& walk = walks_[lane];
    walk.request = request;
    walk.limit = metric_.limit(request.radius);
    walk.has_plain_roots = has_plain_roots(request.query);
    walk.top = &frames_[lane], walk.parent = -1;
    enter(walk, follow_path(request.path, [](Index, int) {}));
  }

  // The levels at which all paths take one child, and no walk can reach another. Queries are
  // sorted, so that is mostly so near the root.
  std::uint64_t settled_levels(std::span<const Request> requests) {
    std::uint64_t differences = 0, settled = 0;
    double limit = -kInfinity;
    for (Index i = 0; i < std::ssize(requests); ++i) {
      differences |= requests[i].path ^ requests[0].path;
      limit = std::max(limit, walks_[i].limit);
    }
    const int n_shared = std::countr_zero(differences) / 3;
    if (requests.size() < 4 || n_shared == 0) return 0;
    hull_.enclose(std::ssize(requests), [&](Index i) { return requests[i].query; });
    int level = 0;
    follow_path(requests[0].path, [&](Index node, int taken) {
      if (level >= n_shared) return;
      const unsigned reached = BoxSums(metric_, tree_.nodes, node, hull_).at_most(limit);
      settled |= std::uint64_t{(reached & ~(1u << taken)) == 0} << level++;
    });
    return settled;
  }

  // Whether no sum from the query can overflow or underflow, so that zero means a copy of it.
  bool has_plain_roots(const double* query) const {
    bool is_plain = std::is_same_v<Metric, Euclidean> && std::is_same_v<T, float>;
    for (Index j = 0; is_plain && j < tree_.nodes.features; ++j) {
      const double size = std::abs(query[j]);
      is_plain = (size < 0x1p200) & ((size > 0x1p-200) | (size == 0));
    }
    return is_plain;
  }

  // Calls visit(node, child taken) from the root down, and returns where the path ends.
  template <class Visit>
  Child follow_path(std::uint64_t path, const Visit& visit) const {
    Child child{0, Child::kInner};
    for (; path > 1 && child.count == Child::kInner; path /= kFanout) {
      require_intact(child.first >= 0 && child.first < tree_.nodes.size);
      visit(child.first, path % kFanout);
      child = tree_.nodes.children[Index{child.first} * kFanout + path % kFanout];
    }
    return child;
  }

  void enter(Walk& walk, Child child) const {
    walk.child = child;
    if (child.count > tree_.leaf_size) [[unlikely]] {
      walk.child.count = std::min<Index>(child.count, wanted_);
    }
  }

  void push_frame(Walk& walk, Index node, unsigned children) {
    require_intact(node >= 0 && node < tree_.nodes.size && walk.top < frames_.end());
    const BoxSums sums(metric_, tree_.nodes, node, walk.request.query);
    const unsigned pending = children & sums.at_most(walk.limit);
    walk.top->sums = sums, walk.top->node = node, walk.top->pending = pending;
    walk.top += kWalksAtOnce * (pending != 0);
    measured_ += kFanout;
  }

  // Enters the nearest child of the top frame, or an empty leaf if none is within the limit.
  void pop_child(Walk& walk) const {
    Frame& frame = walk.top[-kWalksAtOnce];
    const unsigned pending = frame.pending & frame.sums.at_most(walk.limit);
    const int next = frame.sums.nearest(pending);
    frame.pending = pending & ~(1u << next);
    walk.top -= kWalksAtOnce * ((pending & (pending - 1)) == 0);
    walk.parent = frame.node;
    const Child child = tree_.nodes.children[frame.node * kFanout + next];
    enter(walk, {child.first, child.count & -std::int32_t{pending != 0}});
  }

  // Visits up to 64 points for each of `walks` that is at a leaf. Returns those at a node.
  [[gnu::flatten, gnu::noinline]] Walks visit_leaves(Walks walks) {
    Walks at_leaf = 0, at_node = 0, few = 0, many = 0;
    for_each_bit(walks, [&](Index i) {
      at_leaf |= only_if(walks_[i].child.count > 0, i);
      at_node |= only_if(walks_[i].child.count == Child::kInner, i);
    });
    const Index crowd = wanted_ <= kMostForRoughSelection ? wanted_ + wanted_ / 2 + 2 : kWordBits;
    for_each_bit(at_leaf, [&](Index i) {
      measure(walks_[i]);
      few |= only_if(walks_[i].candidates != 0, i);
      many |= only_if(std::popcount(walks_[i].candidates) > crowd, i);
    });
    // Offering the likeliest first tightens the limit so that the rest need not be offered.
    std::uint64_t likeliest[kWalksAtOnce];
    for_each_bit(
        many, [&](Index i) { likeliest[i] = candidates_up_to(walks_[i], rough_limit(walks_[i])); });
    for_each_bit(many, [&](Index i) { offer(walks_[i], likeliest[i]); });
    for_each_bit(many, [&](Index i) {
      walks_[i].candidates = candidates_up_to(walks_[i], walks_[i].limit);
      few ^= only_if(walks_[i].candidates == 0, i);
    });
    for_each_bit(few, [&](Index i) { offer(walks_[i], walks_[i].candidates); });
    return at_node;
  }

  // Takes the next points of the walk's leaf. Those within its limit are its candidates.
  void measure(Walk& walk) {
    const Index begin = walk.child.first, size = std::min<Index>(walk.child.count, kWordBits);
    require_intact(begin >= 0 && begin + size <= tree_.points.size);
    const Matrix<const T> columns = tree_.points.columns;
    const double* query = walk.request.query;
    const Batch<double> limit(walk.limit);
    std::uint64_t within = 0;
    for (Index offset = 0; offset < kWordBits; offset += kGroup) {
      Batch<double> sums[kGroup / kWidth];
      for (auto& sum : sums) sum = 0;
      const T* values = columns.data + begin + offset;
      for (Index j = 0; j < (offset < size ? columns.rows : 0); ++j, values += columns.cols) {
        const Batch<double> q(query[j]);
        for (Index b = 0; b < kGroup / kWidth; ++b) {
          auto x = load_as_double(values + b * kWidth);
          if constexpr (kIsScaled) x *= load(tree_.scales + begin + offset + b * kWidth);
          sums[b] = metric_.add(sums[b], x - q);
        }
      }
      for (Index b = 0; b < kGroup / kWidth; ++b) {
        sums[b].store_aligned(walk.sums + offset + b * kWidth);
        within |= (sums[b] <= limit).mask() << (offset + b * kWidth);
      }
    }
    walk.begin = begin, walk.size = size, walk.candidates = within & low_bits(size);
    walk.child.first += size, walk.child.count -= size;
    measured_ += size;
  }

  static std::uint64_t candidates_up_to(const Walk& walk, Batch<double> limit) {
    std::uint64_t bits = 0;
    for (Index i = 0; i < kWordBits; i += kWidth)
      bits |= (load(walk.sums + i) <= limit).mask() << i;
    return bits & walk.candidates;
  }

  Batch<double> rough_limit(const Walk& walk) const {
    if (wanted_ <= 5) return rough_kth_smallest<8>(walk.sums, walk.size, wanted_);
    if (wanted_ <= 12) return rough_kth_smallest<16>(walk.sums, walk.size, wanted_);
    return rough_kth_smallest<32>(walk.sums, walk.size, wanted_);
  }

  void offer(Walk& walk, std::uint64_t chosen) {
    if constexpr (std::is_same_v<Metric, FilteredMinkowski>) {
      measured_ += std::popcount(chosen) * metric_.finish_cost();
    }
    const Matrix<const T> columns = tree_.points.columns;
    walk.candidates &= ~chosen;
    double distances[kWordBits];
    std::int32_t rows[kWordBits];
    Index count = 0;
    for (; chosen != 0; chosen &= chosen - 1, ++count) {
      const Index offset = std::countr_zero(chosen), point = walk.begin + offset;
      const DensePair<T> pair{columns.data + point, walk.request.query, columns.rows, columns.cols,
                              kIsScaled ? tree_.scales[point] : 1};
      const double sum = walk.sums[offset];
      distances[count] = walk.has_plain_roots ? std::sqrt(sum) : metric_.finish(sum, pair);
      rows[count] = tree_.points.rows[point];
      require_intact(static_cast<std::uint32_t>(rows[count]) < tree_.points.size);
    }
    walk.limit = metric_.limit(walk.request.sink->absorb(distances, rows, count));
  }

  void poll_now_and_then() {
    if (measured_ < next_poll_) [[likely]]
      return;
    context_.poll();
    next_poll_ = measured_ + kValuesBetweenPolls / tree_.nodes.features;
  }

  Walk walks_[kWalksAtOnce];
  Buffer<Frame> frames_{(kMaxTreeDepth + 1) * kWalksAtOnce};
  Context& context_;
  const KdTree<T> tree_;
  const Metric metric_;
  const Index wanted_;
  Hull hull_{tree_.nodes.features};
  Index measured_ = 0;
  Index next_poll_ = 0;
};

template <class T>
std::unique_ptr<Walker> make_walker(Context& context, const KdTree<T>& tree,
                                    const AnyMetric& any_metric, Index wanted) {
  const auto make = [&]<class Metric>(const Metric& metric) -> std::unique_ptr<Walker> {
    if constexpr (std::is_same_v<Metric, Hamming>) {
      throw std::invalid_argument("A k-d tree cannot search by the Hamming distance.");
    } else if constexpr (std::is_same_v<Metric, Minkowski>) {
      const FilteredMinkowski filtered(metric, tree.nodes.features);
      return std::make_unique<TreeWalker<T, FilteredMinkowski>>(context, tree, filtered, wanted);
    } else {
      return std::make_unique<TreeWalker<T, Metric>>(context, tree, metric, wanted);
    }
  };
  return std::visit(make, any_metric);
}

// The capacity grows by half or a third at each step, which keeps the instantiations few.
template <Index kBatches = 1>
std::unique_ptr<NearestSink> make_short_list(Index k, Index n_rows) {
  if (k <= kBatches * kWidth) return std::make_unique<ShortList<kBatches>>(k, n_rows);
  if constexpr (kBatches < 32) {
    constexpr Index kNext = kBatches + std::max<Index>(std::bit_floor(kBatches * 1ull) / 2, 1);
    return make_short_list<kNext>(k, n_rows);
  }
  return nullptr;
}

template <class T>
constexpr TreeSearchKernels<T> kTreeSearchKernels{
    .find_homes = find_homes, .make_walker = make_walker<T>, .make_short_list = make_short_list<>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kTreeSearchKernels<float>)
NEARPLANE_EXPORT_KERNELS(kTreeSearchKernels<double>)
