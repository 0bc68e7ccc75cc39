// The plain sweep. It sums over differences, so its error is relative to the distance itself
// wherever the data lies.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/buffer.hpp"
#include "neighbors/scan/sweep.hpp"
#include "simd/scan_kernels.hpp"

namespace nearplane::neighbors {
namespace {

constexpr Index kMostChunkRows = 1024;

// Powers are slow, and Ctrl-C is seen only between chunks.
Index chunk_bytes(const AnyMetric& metric) {
  return std::holds_alternative<Minkowski>(metric) ? kChunkBytes / 16 : kChunkBytes;
}

// The metric's sum from the origin, in an order that the compiler can vectorise.
template <class Metric, class T>
double size_of(Metric metric, const T* values, Index cols) {
  constexpr Index kChains = 8;
  double sums[kChains] = {}, total = 0;
  Index j = 0;
  for (; j + kChains <= cols; j += kChains) {
    for (Index i = 0; i < kChains; ++i) sums[i] = metric.add(sums[i], double{values[j + i]});
  }
  for (; j < cols; ++j) total = metric.add(total, double{values[j]});
  return std::accumulate(sums, sums + kChains, total);
}

template <class T>
class FloatSweep final : public Sweep {
 public:
  FloatSweep(const DenseIndex& index, const DenseRows& queries, Index block_size, bool exact)
      : index_(index),
        rows_(queries),
        cols_(queries.cols),
        lanes_(kernels_.lanes),
        exact_(exact),
        cosine_(std::holds_alternative<Cosine>(index.metric)),
        squares_(sums_squares(index.metric)),
        narrows_(sizeof(T) == 4 && (cosine_ || !index.rows.as<T>() || !queries.as<T>())),
        chunk_rows_(
            std::clamp(round_up(chunk_bytes(index.metric) / (cols_ * Index{sizeof(T)}), kRowGroup),
                       kRowGroup, kMostChunkRows)),
        shifts_(block_size, 0),
        limits_(lanes_),
        chunk_(chunk_rows_),
        converted_(cosine_ || !index.rows.as<T>() ? chunk_rows_ * cols_ : 0),
        scores_(chunk_rows_ * lanes_),
        hits_(scores_.size()) {
    // Each step of the sum rounds, and so do the terms. A power of 1e-300 has a logarithm of 700.
    const auto* minkowski = std::get_if<Minkowski>(&index.metric);
    growth_ = std::exp((cols_ + 8 + (minkowski ? 4096 + 4 * minkowski->p : 0)) * kEpsilon);
  }

  bool is_exact() const override { return exact_; }
  Index first_chunk_rows() const override { return 16 * kRowGroup; }
  Index chunk_rows() const override { return chunk_rows_; }

  // Narrowing moves a point by half an epsilon of its length, and a row is no longer than the
  // query and their distance together.
  bool admit(const Query& query) override {
    if (!narrows_) return true;
    const double length = cosine_ ? 1 : rows_.visit([&]<class Q>(const Matrix<const Q>& matrix) {
      const Q* values = matrix.row(query.row);
      return squares_ ? std::sqrt(size_of(Euclidean{}, values, cols_))
                      : size_of(Manhattan{}, values, cols_);
    });
    shifts_[query.slot] = 2 * kEpsilon * length;
    return length < 1e18;
  }

  double limit_for(const Query& query, double distance) const override {
    if (scores_products()) return distance + product_error();
    const auto limit = [&](const auto& metric) { return metric.limit(std::max(distance, 0.0)); };
    return widen(query, std::visit(limit, index_.metric));
  }

  double guess_limit(const Query& query, double kth_score) const override {
    if (scores_products()) return kth_score + 3 * product_error();
    return widen(query, widen(query, admit_unreliable(kth_score * (1 + 1e-7))));
  }

  void select(Queries queries) override {
    queries_ = queries;
    panels_.resize(round_up(std::ssize(queries), lanes_) * cols_);
    if (is_lone()) return rows_.read(queries[0]->row, queries[0]->scale, panels_.data());
    for (Index i = 0; i < std::ssize(queries); ++i) {
      const Index lane = i % lanes_;
      rows_.read(queries[i]->row, queries[i]->scale, &panels_[(i - lane) * cols_ + lane], lanes_);
    }
  }

  void scan(Index begin, Index end) override {
    const Index n_rows = end - begin;
    list_rows(begin, n_rows);
    for (Index first = 0; first < std::ssize(queries_); first += lanes_) {
      const Index size = std::min(lanes_, std::ssize(queries_) - first);
      kernel()(index_.metric, chunk_.data(), n_rows, cols_, &panels_[first * cols_],
               scores_.data());
      seed(queries_.subspan(first, size), n_rows);
      for (Index lane = 0; lane < lanes_; ++lane) {
        // Rounding to T cannot take a limit below a score that was within it.
        limits_[lane] =
            lane < size ? static_cast<T>(queries_[first + lane]->shortlist.limit()) : -1;
      }
      const Index n_hits =
          kernels_.list_scores(scores_.data(), n_rows, limits_.data(), hits_.data());
      for (const ScanHit& hit : std::span(hits_.data(), n_hits)) {
        if (hit.lane >= size) continue;
        // The power of a difference that overflows can be NaN.
        const double score = hit.score < kInfinity ? hit.score : kInfinity;
        queries_[first + hit.lane]->shortlist.add(score, begin + hit.row);
      }
    }
  }

 private:
  static constexpr double kEpsilon = std::numeric_limits<T>::epsilon();
  static constexpr double kLargest = std::numeric_limits<T>::max() / 4;
  // Covers the terms that underflow.
  static constexpr double kSmallest = std::numeric_limits<T>::min() / kEpsilon;

  bool scores_products() const { return exact_ && cosine_; }
  // How far one minus the product of two scaled rows can be from their deciding distance.
  double product_error() const { return 8 * (cols_ + 8) * kEpsilon; }

  bool is_lone() const { return queries_.size() == 1 && !exact_ && cols_ >= lanes_; }

  auto kernel() const {
    return exact_ ? kernels_.ordered_scan : is_lone() ? kernels_.lone_scan : kernels_.fused_scan;
  }

  // From a sum to a bound on its score, or the other way.
  double widen(const Query& query, double sum) const {
    const double shift = shifts_[query.slot];
    sum += squares_ && shift > 0 ? shift * (2 * std::sqrt(sum) + shift) : shift;
    sum = sum * growth_ + kSmallest;
    return sum < kLargest ? sum : kInfinity;
  }

  // Without a limit every row would be a hit, so the first scores give one before any is listed.
  void seed(Queries queries, Index n_rows) {
    const auto is_short = [](const Query* query) { return query->shortlist.is_short(); };
    const Index k = queries.front()->shortlist.k();
    if (k > std::min(kMostSeeded, n_rows) || std::ranges::none_of(queries, is_short)) return;
    kernels_.kth_scores(scores_.data(), n_rows, k, limits_.data());
    for (Index lane = 0; lane < std::ssize(queries); ++lane) {
      if (limits_[lane] < kInfinity) {
        queries[lane]->shortlist.lower_limit(guess_limit(*queries[lane], limits_[lane]));
      }
    }
  }

  void list_rows(Index begin, Index n_rows) {
    for (Index i = 0; i < n_rows; ++i) {
      const Index row = index_.list.row_at(begin + i);
      if (converted_.size() == 0) {
        chunk_[i] = index_.rows.as<T>()->row(row);
      } else {
        index_.rows.read(row, index_.list.scale(row), &converted_[i * cols_]);
        chunk_[i] = &converted_[i * cols_];
      }
    }
    std::fill(chunk_.data() + n_rows, chunk_.data() + round_up(n_rows, kRowGroup), chunk_[0]);
  }

  const ScanKernels<T>& kernels_ = simd::kernels<ScanKernels<T>>();
  const DenseIndex& index_;
  const DenseRows& rows_;
  Index cols_;
  Index lanes_;
  bool exact_;
  bool cosine_;
  bool squares_;
  bool narrows_;  // Whether values are rounded on their way into T.
  Index chunk_rows_;
  double growth_;
  std::vector<T> panels_;
  Buffer<double> shifts_;  // For each query, how far that can move a pair.
  Buffer<T> limits_;
  Buffer<const T*> chunk_;
  Buffer<T> converted_;
  Buffer<T> scores_;
  Buffer<ScanHit> hits_;
  Queries queries_;
};

}  // namespace

std::unique_ptr<Sweep> make_float_sweep(const DenseIndex& index, const DenseRows& queries,
                                        Index block_size, Precision precision) {
  if (precision == Precision::single) {
    return std::make_unique<FloatSweep<float>>(index, queries, block_size, false);
  }
  return std::make_unique<FloatSweep<double>>(index, queries, block_size,
                                              precision == Precision::exact);
}

}  // namespace nearplane::neighbors
