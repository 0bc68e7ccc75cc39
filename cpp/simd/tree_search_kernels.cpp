#include "simd/tree_search_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "simd/bit_masks.hpp"
#include "simd/short_list.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using namespace neighbors;

constexpr Index kWidth = kLanes<double>;

// The sum from a query to the nearest point of each of a node's boxes. It takes the steps of a
// point's sum, and rounding is monotonic, so no point in the box has a smaller one.
class BoxSums {
 public:
  template <class Metric>
  [[gnu::always_inline]] BoxSums(const Metric& metric, const TreeNodes& nodes, Index node,
                                 const double* query) {
    for (auto& sum : sums_) sum = 0;
    const double* sides = nodes.boxes_of(node);
    for (Index j = 0; j < nodes.features; ++j, sides += 2 * kFanout) {
      const Batch<double> q(query[j]);
      for (Index b = 0; b < kBatches; ++b) {
        const auto above_lower = xsimd::max(q, load(sides + b * kWidth));
        const auto nearest = xsimd::min(above_lower, load(sides + kFanout + b * kWidth));
        sums_[b] = metric.add(sums_[b], nearest - q);
      }
    }
  }

  [[gnu::always_inline]] unsigned at_most(double limit) const {
    unsigned children = 0;
    for (Index b = 0; b < kBatches; ++b) children |= (sums_[b] <= limit).mask() << b * kWidth;
    return children;
  }

  // The nearest of some children; any child if there are none.
  [[gnu::always_inline]] int nearest(unsigned children) const {
    Batch<double> least(kInfinity);
    for (Index b = 0; b < kBatches; ++b) {
      const auto chosen = Mask<double>::from_mask(children >> b * kWidth & low_bits(kWidth));
      least = xsimd::min(least, xsimd::select(chosen, sums_[b], Batch<double>(kInfinity)));
    }
    const unsigned best = at_most(xsimd::reduce_min(least)) & children;
    return std::countr_zero(best | 1u << (kFanout - 1));
  }

 private:
  static constexpr Index kBatches = kFanout / kWidth;

  Batch<double> sums_[kBatches];
};

// A batch of queries goes down one level at a time, so that their waits for memory overlap.
[[gnu::flatten]] void find_homes(const TreeNodes& nodes, Matrix<const double> queries,
                                 Home* homes) {
  constexpr Index kBatch = 64;
  for (Index begin = 0; begin < queries.rows; begin += kBatch) {
    Index descending[kBatch];
    Index count = std::min(kBatch, queries.rows - begin);
    for (Index i = 0; i < count; ++i) {
      descending[i] = begin + i;
      homes[begin + i].path = 1, homes[begin + i].first_point = 0;
    }
    for (int shift = 0; count > 0 && shift + 3 < kWordBits; shift += 3) {
      Index remaining = 0;
      for (Index i = 0; i < count; ++i) {
        Home& home = homes[descending[i]];
        const Index node = home.first_point;  // Until a leaf is reached.
        require_intact(node >= 0 && node < nodes.size);
        const BoxSums sums(Euclidean{}, nodes, node, queries.row(descending[i]));
        const int choice = sums.nearest(low_bits(kFanout));
        const Child child = nodes.children[node * kFanout + choice];
        home.path += static_cast<std::uint64_t>(kFanout - 1 + choice) << shift;
        home.first_point = child.first;
        descending[remaining] = descending[i];
        remaining += child.count == Child::kInner;
      }
      count = remaining;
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

  Minkowski exact;
  double stretch;
};

template <class T, class Metric>
class TreeWalker final : public Walker {
 public:
  TreeWalker(Context& context, const KdTree<T>& tree, const Metric& metric)
      : context_(context), tree_(tree), metric_(metric) {}

  void walk(const double* query, std::uint64_t path, Index wanted, double radius,
            Sink& sink) override {
    query_ = query, wanted_ = wanted, sink_ = &sink;
    limit_ = metric_.limit(radius);
    visit_node(0, path, 0);
  }

  Index measured() const override { return measured_; }

 private:
  static constexpr bool kIsScaled = std::is_same_v<Metric, Cosine>;
  // Points measured together; the columns' padding covers a group that runs past the last point.
  static constexpr Index kGroup = std::min(kColumnPadding, 8 * kWidth);
  static constexpr Index kValuesBetweenPolls = 1 << 18;

  // Follows `path` first. The other children then meet a limit that is nearly final.
  [[gnu::noinline]] void visit_node(Index node, std::uint64_t path, int depth) {
    require_intact(node >= 0 && node < tree_.nodes.size && depth <= kMaxTreeDepth);
    const Child* children = tree_.nodes.children + node * kFanout;
    const BoxSums sums(metric_, tree_.nodes, node, query_);
    count_work(kFanout);
    unsigned pending = low_bits(kFanout);
    if (path > 1) {
      visit(children[path % kFanout], path / kFanout, depth);
      pending ^= 1u << path % kFanout;
    }
    if ((pending &= sums.at_most(limit_)) == 0) return;
    // Finding the child after next takes as long as a visit, so the two are made to overlap.
    for (int next = sums.nearest(pending); pending != 0; pending &= sums.at_most(limit_)) {
      const Child child = children[next];
      pending &= ~(1u << next);
      next = sums.nearest(pending);
      visit(child, 0, depth);
    }
  }

  [[gnu::always_inline]] void visit(Child child, std::uint64_t path, int depth) {
    if (child.count == Child::kInner) return visit_node(child.first, path, depth + 1);
    visit_leaf(child.first, child.count);
  }

  [[gnu::flatten, gnu::noinline]] void visit_leaf(Index first, Index count) {
    require_intact(first >= 0 && first + count <= tree_.points.size);
    const Index end = first + (count > tree_.leaf_size ? std::min(count, wanted_) : count);
    for (Index begin = first; begin < end; begin += kWordBits) {
      const Index size = std::min(kWordBits, end - begin);
      std::uint64_t candidates = measure(begin, size) & low_bits(size);
      count_work(size);
      if (candidates == 0) continue;
      // Offering the likeliest first tightens the limit so that the rest need not be offered.
      if (wanted_ <= 26 && std::popcount(candidates) > wanted_ + wanted_ / 2 + 2) {
        const std::uint64_t likeliest = candidates & sums_at_most(rough_limit(size));
        offer(likeliest, begin);
        candidates &= ~likeliest & sums_at_most(limit_);
        if (candidates == 0) continue;
      }
      offer(candidates, begin);
    }
  }

  // Fills sums_ for up to 64 points, and returns those within the limit.
  [[gnu::always_inline]] std::uint64_t measure(Index begin, Index size) {
    const Matrix<const T> columns = tree_.points.columns;
    std::uint64_t within = 0;
    for (Index offset = 0; offset < size; offset += kGroup) {
      Batch<double> sums[kGroup / kWidth];
      for (auto& sum : sums) sum = 0;
      const T* values = columns.data + begin + offset;
      for (Index j = 0; j < columns.rows; ++j, values += columns.cols) {
        const Batch<double> q(query_[j]);
        for (Index b = 0; b < kGroup / kWidth; ++b) {
          auto x = load_as_double(values + b * kWidth);
          if constexpr (kIsScaled) x *= load(tree_.scales + begin + offset + b * kWidth);
          sums[b] = metric_.add(sums[b], x - q);
        }
      }
      for (Index b = 0; b < kGroup / kWidth; ++b) {
        sums[b].store_aligned(sums_ + offset + b * kWidth);
        within |= (sums[b] <= limit_).mask() << (offset + b * kWidth);
      }
    }
    return within;
  }

  std::uint64_t sums_at_most(double limit) const {
    std::uint64_t bits = 0;
    for (Index i = 0; i < kWordBits; i += kWidth) bits |= (load(sums_ + i) <= limit).mask() << i;
    return bits;
  }

  double rough_limit(Index size) const {
    if (wanted_ <= 5) return rough_kth_smallest<8>(sums_, size, wanted_);
    if (wanted_ <= 12) return rough_kth_smallest<16>(sums_, size, wanted_);
    return rough_kth_smallest<32>(sums_, size, wanted_);
  }

  void offer(std::uint64_t candidates, Index begin) {
    const Matrix<const T> columns = tree_.points.columns;
    double distances[kWordBits];
    std::int32_t rows[kWordBits];
    Index count = 0;
    for (; candidates != 0; candidates &= candidates - 1, ++count) {
      const Index offset = std::countr_zero(candidates), point = begin + offset;
      const DensePair<T> pair{columns.data + point, query_, columns.rows, columns.cols,
                              kIsScaled ? tree_.scales[point] : 1};
      distances[count] = metric_.finish(sums_[offset], pair);
      rows[count] = tree_.points.rows[point];
      require_intact(static_cast<std::uint32_t>(rows[count]) < tree_.points.size);
    }
    limit_ = metric_.limit(sink_->absorb(distances, rows, count));
  }

  [[gnu::always_inline]] void count_work(Index measured) {
    if ((measured_ += measured) < next_poll_) [[likely]]
      return;
    context_.poll();
    next_poll_ = measured_ + kValuesBetweenPolls / tree_.nodes.features;
  }

  alignas(64) double sums_[kWordBits] = {};
  Context& context_;
  const KdTree<T> tree_;
  const Metric metric_;
  const double* query_ = nullptr;
  Sink* sink_ = nullptr;
  Index wanted_ = 0;
  double limit_ = 0;
  Index measured_ = 0;
  Index next_poll_ = 0;
};

template <class T>
std::unique_ptr<Walker> make_walker(Context& context, const KdTree<T>& tree,
                                    const AnyMetric& any_metric) {
  const auto make = [&]<class Metric>(const Metric& metric) -> std::unique_ptr<Walker> {
    if constexpr (std::is_same_v<Metric, Hamming>) {
      throw std::invalid_argument("A k-d tree cannot search by the Hamming distance.");
    } else if constexpr (std::is_same_v<Metric, Minkowski>) {
      const FilteredMinkowski filtered(metric, tree.nodes.features);
      return std::make_unique<TreeWalker<T, FilteredMinkowski>>(context, tree, filtered);
    } else {
      return std::make_unique<TreeWalker<T, Metric>>(context, tree, metric);
    }
  };
  return std::visit(make, any_metric);
}

// The capacity grows by half or a third at each step, which keeps the instantiations few.
template <Index kBatches = 1>
std::unique_ptr<NearestSink> make_short_list(Index k, Index n_rows) {
  if constexpr (kBatches * kWidth < kLongestShortList) {
    constexpr Index kNext = kBatches + std::max<Index>(std::bit_floor(kBatches * 1ull) / 2, 1);
    if (k > kBatches * kWidth) return make_short_list<kNext>(k, n_rows);
  }
  return std::make_unique<ShortList<kBatches>>(k, n_rows);
}

template <class T>
constexpr TreeSearchKernels<T> kTreeSearchKernels{
    .find_homes = find_homes, .make_walker = make_walker<T>, .make_short_list = make_short_list<>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kTreeSearchKernels<float>)
NEARPLANE_EXPORT_KERNELS(kTreeSearchKernels<double>)
