// A few dozen queries at a time are spread into a table by column, and each stored value of the
// training rows meets all of them in a few instructions. An inverted index would do less
// arithmetic on rare columns, but it cannot use SIMD and would double the size of the model.
#include "neighbors/scan/sparse_search.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "core/buffer.hpp"
#include "neighbors/scan/shortlist.hpp"
#include "simd/scan_kernels.hpp"

namespace nearplane::neighbors {
namespace {

constexpr Index kFirstChunkRows = 16;
constexpr Index kMostChunkRows = 256;

template <class T>
struct SparsePair {
  SparseRow<T> row;
  double row_scale;
  SparseRow<double> query;
  double query_scale;

  template <class Visit>
  void for_each(const Visit& visit) const {
    Index i = 0, j = 0;
    while (i < row.size && j < query.size) {
      const bool in_row = row.columns[i] <= query.columns[j];
      const bool in_query = query.columns[j] <= row.columns[i];
      // Multiplying by the flags avoids branches that no processor could predict.
      visit(row.values[i] * (row_scale * in_row), query.values[j] * (query_scale * in_query));
      i += in_row;
      j += in_query;
    }
    for (; i < row.size; ++i) visit(row.values[i] * row_scale, 0.0);
    for (; j < query.size; ++j) visit(0.0, query.values[j] * query_scale);
  }
};

template <class T, class Metric>
class BlockSearch {
  static constexpr bool kCosine = std::is_same_v<Metric, Cosine>;

 public:
  BlockSearch(Context& context, const SparseIndex<T>& index, const Csr<double>& queries)
      : context_(context),
        index_(index),
        queries_(queries),
        block_(queries),
        lanes_(kernels_.lanes),
        is_used_(ceil_div(queries.cols, 64)),
        slot_of_column_(queries.cols),
        query_scales_(lanes_),
        sizes_(lanes_, 0),
        limits_(lanes_),
        found_(lanes_),
        shortlists_(lanes_),
        hits_(kMostChunkRows * lanes_) {}

  // As in the dense search, a guess at the k-th distance spares most rows from being measured. It
  // can be too low only where sums overflow, and then the block is scanned again without it.
  void run(Index begin, Index end, Answers& answers) {
    block_ = queries_.slice(begin, end);
    spread();
    for (const Index followed : {answers.k(), Index{0}}) {
      for (Index lane = 0; lane < block_.rows; ++lane) {
        answers.start(found_[lane], begin + lane);
        shortlists_[lane].start(followed, kInfinity);
      }
      for (Index position = 0; position < index_.list.size();) {
        const Index n_rows = std::min(std::clamp(position, kFirstChunkRows, kMostChunkRows),
                                      index_.list.size() - position);
        scan(position, n_rows);
        context_.poll();
        position += n_rows;
      }
      bool is_proven = true;
      for (Index lane = 0; lane < block_.rows; ++lane) is_proven &= settle(lane);
      if (is_proven) break;
    }
    for (Index lane = 0; lane < block_.rows; ++lane) answers.deliver(found_[lane], begin + lane);
    for (const std::int32_t column : block_columns()) is_used_[column / 64] = 0;
  }

 private:
  std::span<const std::int32_t> block_columns() const {
    return {block_.row(0).columns, static_cast<std::size_t>(block_.size())};
  }

  void spread() {
    Index n_slots = 0;
    for (const std::int32_t column : block_columns()) {
      const std::uint64_t bit = std::uint64_t{1} << column % 64;
      if (!(is_used_[column / 64] & bit)) slot_of_column_[column] = n_slots++;
      is_used_[column / 64] |= bit;
    }
    if (table_.size() < n_slots * lanes_) table_ = Buffer<double>(2 * n_slots * lanes_);
    std::fill_n(table_.data(), n_slots * lanes_, 0.0);
    for (Index lane = 0; lane < block_.rows; ++lane) {
      const auto [values, columns, size] = block_.row(lane);
      query_scales_[lane] = kCosine ? inverse_norm(values, size) : 1;
      sizes_[lane] = sum_over(Metric{}, FromOrigin<double>{values, size, 1});
      for (Index i = 0; i < size; ++i) {
        table_[slot_of_column_[columns[i]] * lanes_ + lane] = values[i] * query_scales_[lane];
      }
    }
  }

  void scan(Index first, Index n_rows) {
    Index numbers[kMostChunkRows];
    SparseRow<T> rows[kMostChunkRows];
    double scales[kMostChunkRows];
    for (Index i = 0; i < n_rows; ++i) {
      numbers[i] = index_.list.row_at(first + i);
      rows[i] = index_.rows.row(numbers[i]);
      scales[i] = index_.list.scale(numbers[i]);
    }
    std::ranges::fill(limits_, -kInfinity);
    for (Index lane = 0; lane < block_.rows; ++lane) {
      tighten(lane);
      limits_[lane] = std::min(limit_for(found_[lane], numbers[0]), shortlists_[lane].limit());
    }
    const SparsePanel panel{is_used_.data(), slot_of_column_.data(), table_.data(), sizes_.data(),
                            limits_.data()};
    const Index n_hits = kernel()(rows, scales, n_rows, panel, hits_.data());
    for (const auto& [score, i, lane] : std::span(hits_.data(), n_hits)) {
      if (lane >= block_.rows) continue;
      if (kCosine && score > Cosine::kFar) {
        index_.list.offer(found_[lane], score, numbers[i]);
      } else {
        shortlists_[lane].add(std::isnan(score) ? -kInfinity : score, numbers[i]);
      }
    }
  }

  void tighten(Index lane) {
    Shortlist& shortlist = shortlists_[lane];
    // A score falls short of its sum by a small share of the sizes of the two rows.
    const double kth = std::max(shortlist.recent_kth_score(), 0.0);
    shortlist.lower_limit(admit_unreliable(kth + 1e-6 * (kCosine ? 1 : kth + sizes_[lane])));
    const Index room = 2 * shortlist.k() + kMostChunkRows;
    if (shortlist.size() <= 2 * room) return;
    shortlist.prune();
    if (shortlist.size() > room) measure_up_to(lane, kInfinity);
  }

  // Measures the shortlist, and returns whether it provably held every neighbour.
  bool settle(Index lane) {
    Shortlist& shortlist = shortlists_[lane];
    // The k best scores come first: their distances exclude most of the others.
    if (shortlist.k() > 0) measure_up_to(lane, shortlist.kth_score());
    measure_up_to(lane, limit_for(found_[lane], 0));
    return limit_for(found_[lane], 0) <= shortlist.limit();
  }

  void measure_up_to(Index lane, double score) {
    constexpr Index kValuesForPoll = 1 << 16;
    shortlists_[lane].take_up_to(score, taken_);
    for (const Candidate& candidate : taken_) {
      const Index row = candidate.position;
      const SparsePair<T> pair{index_.rows.row(row), index_.list.scale(row), block_.row(lane),
                               query_scales_[lane]};
      index_.list.offer(found_[lane], distance(Metric{}, pair), row);
      if ((unpolled_ += pair.row.size + pair.query.size + 8) > kValuesForPoll) {
        unpolled_ = 0;
        context_.poll();
      }
    }
    found_[lane].sift();
  }

  // The highest score that `row`, or a later one, may have and still be accepted.
  static double limit_for(const Collector& found, Index row) {
    const double bound = found.bound();
    if constexpr (!kCosine) return Metric{}.limit(bound);
    if (bound <= Cosine::kFar) return bound + 1e-8;
    // Most rows can be tied at 1, and later rows lose ties.
    return found.worst().index <= row ? std::nextafter(bound, 0.0) : bound;
  }

  auto kernel() const {
    if constexpr (kCosine) return kernels_.cosine;
    return std::is_same_v<Metric, Euclidean> ? kernels_.euclidean : kernels_.manhattan;
  }

  const SparseScanKernels<T>& kernels_ = simd::kernels<SparseScanKernels<T>>();
  Context& context_;
  const SparseIndex<T>& index_;
  const Csr<double>& queries_;
  Csr<double> block_;  // The queries of the present run, one for each lane.
  Index lanes_;
  std::vector<std::uint64_t> is_used_;
  Buffer<std::int32_t> slot_of_column_;
  Buffer<double> table_, query_scales_, sizes_, limits_;
  std::vector<Collector> found_;
  std::vector<Shortlist> shortlists_;  // Their positions are row numbers.
  std::vector<Candidate> taken_;
  Index unpolled_ = 0;
  Buffer<ScanHit> hits_;
};

template <class Metric, class T>
void search_by(Context& context, const SparseIndex<T>& index, const Csr<double>& queries,
               Answers& answers) {
  std::vector<std::unique_ptr<BlockSearch<T, Metric>>> searches(context.threads());
  const Index lanes = simd::kernels<SparseScanKernels<T>>().lanes;
  context.parallel_blocks(queries.rows, lanes, [&](Index begin, Index end, int slot) {
    auto& search = searches[slot];
    if (!search) search = std::make_unique<BlockSearch<T, Metric>>(context, index, queries);
    search->run(begin, end, answers);
  });
}

}  // namespace

template <class T>
void search(Context& context, const SparseIndex<T>& index, const Csr<double>& queries,
            Answers& answers) {
  if (std::holds_alternative<Cosine>(index.metric)) {
    return search_by<Cosine>(context, index, queries, answers);
  }
  if (std::holds_alternative<Euclidean>(index.metric)) {
    return search_by<Euclidean>(context, index, queries, answers);
  }
  require(std::holds_alternative<Manhattan>(index.metric), "This metric needs dense rows.");
  search_by<Manhattan>(context, index, queries, answers);
}

template void search(Context&, const SparseIndex<float>&, const Csr<double>&, Answers&);
template void search(Context&, const SparseIndex<double>&, const Csr<double>&, Answers&);

}  // namespace nearplane::neighbors
