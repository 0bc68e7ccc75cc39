// A few dozen queries at a time are spread into a table by column, and each stored value of the
// training rows meets all of them in a few instructions. An inverted index would do less
// arithmetic on rare columns, but it cannot use SIMD and would double the size of the model.
#include "neighbors/scan/sparse_search.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "core/buffer.hpp"
#include "neighbors/scan/lowest_scores.hpp"
#include "simd/scan_kernels.hpp"

namespace nearplane::neighbors {
namespace {

constexpr Index kLeastChunkRows = 16;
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
  BlockSearch(Context& context, const SparseIndex<T>& index, const Csr<double>& queries, Index k)
      : context_(context),
        index_(index),
        queries_(queries),
        k_(k),
        lanes_(kernels_.lanes),
        is_used_(ceil_div(queries.cols, 64)),
        slot_of_column_(queries.cols),
        query_scales_(lanes_),
        sizes_(lanes_, 0),
        limits_(lanes_),
        found_(lanes_),
        lowest_(lanes_),
        hits_(kMostChunkRows * lanes_) {}

  void run(Index begin, Index end, Answers& answers) {
    const Csr<double> block = queries_.slice(begin, end);
    spread(block);
    for (Index lane = 0; lane < block.rows; ++lane) answers.start(found_[lane], begin + lane);
    // Every row of the first chunk is a hit, which costs little beside measuring long rows.
    const Index least = std::clamp(4 * block.size() / block.rows, kLeastChunkRows, kMostChunkRows);
    for (Index position = 0; position < index_.list.size();) {
      const Index n_rows =
          std::min(std::clamp(position, least, kMostChunkRows), index_.list.size() - position);
      scan(block, position, n_rows);
      context_.poll();
      position += n_rows;
    }
    for (Index lane = 0; lane < block.rows; ++lane) answers.deliver(found_[lane], begin + lane);
    for (const std::int32_t column : columns_of(block)) is_used_[column / 64] = 0;
  }

 private:
  static std::span<const std::int32_t> columns_of(const Csr<double>& block) {
    return {block.row(0).columns, static_cast<std::size_t>(block.size())};
  }

  void spread(const Csr<double>& block) {
    Index n_slots = 0;
    for (const std::int32_t column : columns_of(block)) {
      const std::uint64_t bit = std::uint64_t{1} << column % 64;
      if (!(is_used_[column / 64] & bit)) slot_of_column_[column] = n_slots++;
      is_used_[column / 64] |= bit;
    }
    if (table_.size() < n_slots * lanes_) table_ = Buffer<double>(2 * n_slots * lanes_);
    std::fill_n(table_.data(), n_slots * lanes_, 0.0);
    for (Index lane = 0; lane < block.rows; ++lane) {
      const auto [values, columns, size] = block.row(lane);
      query_scales_[lane] = kCosine ? inverse_norm(values, size) : 1;
      sizes_[lane] = sum_over(Metric{}, FromOrigin<double>{values, size, 1});
      for (Index i = 0; i < size; ++i) {
        table_[slot_of_column_[columns[i]] * lanes_ + lane] = values[i] * query_scales_[lane];
      }
    }
  }

  void scan(const Csr<double>& block, Index first, Index n_rows) {
    Index numbers[kMostChunkRows];
    SparseRow<T> rows[kMostChunkRows];
    double scales[kMostChunkRows];
    for (Index i = 0; i < n_rows; ++i) {
      numbers[i] = index_.list.row_at(first + i);
      rows[i] = index_.rows.row(numbers[i]);
      scales[i] = index_.list.scale(numbers[i]);
    }
    for (Index lane = 0; lane < lanes_; ++lane) {
      limits_[lane] = lane < block.rows ? limit_for(found_[lane], numbers[0]) : -kInfinity;
    }
    const SparsePanel panel{is_used_.data(), slot_of_column_.data(), table_.data(), sizes_.data(),
                            limits_.data()};
    const Index n_hits = kernel()(rows, scales, n_rows, panel, hits_.data());
    const std::span hits(hits_.data(), n_hits);
    for (LowestScores& lowest : lowest_) lowest.start(k_ < n_rows ? k_ : 0);
    for (const ScanHit& hit : hits) lowest_[hit.lane].add(hit.score);
    for (LowestScores& lowest : lowest_) lowest.sift();
    // The k best scores come first: their distances exclude most of the others.
    for (const bool best : {true, false}) {
      for (const auto& [score, i, lane] : hits) {
        if (lane >= block.rows || score > limits_[lane]) continue;
        if (best == (score > lowest_[lane].kth())) continue;
        const SparsePair<T> pair{rows[i], scales[i], block.row(lane), query_scales_[lane]};
        const bool exact = kCosine && score > Cosine::kFar;
        if (!exact) context_.poll();
        index_.list.offer(found_[lane], exact ? score : distance(Metric{}, pair), numbers[i]);
        limits_[lane] = limit_for(found_[lane], numbers[0]);
      }
    }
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
  Index k_;
  Index lanes_;
  std::vector<std::uint64_t> is_used_;
  Buffer<std::int32_t> slot_of_column_;
  Buffer<double> table_, query_scales_, sizes_, limits_;
  std::vector<Collector> found_;
  std::vector<LowestScores> lowest_;  // Of the present chunk.
  Buffer<ScanHit> hits_;
};

template <class Metric, class T>
void search_by(Context& context, const SparseIndex<T>& index, const Csr<double>& queries,
               Answers& answers) {
  std::vector<std::unique_ptr<BlockSearch<T, Metric>>> searches(context.threads());
  const Index lanes = simd::kernels<SparseScanKernels<T>>().lanes;
  context.parallel_blocks(queries.rows, lanes, [&](Index begin, Index end, int slot) {
    auto& search = searches[slot];
    if (!search)
      search = std::make_unique<BlockSearch<T, Metric>>(context, index, queries, answers.k());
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
