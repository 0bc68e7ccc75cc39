// The plain sweep. It sums over differences, so its error is relative to the distance itself
// wherever the data lies.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/buffer.hpp"
#include "neighbors/scan/sweep.hpp"
#include "simd/scan_kernels.hpp"

namespace nearplane::neighbors {
namespace {

// Keeps the error of a float32 sum under one part in a hundred.
constexpr Index kMostSingleCols = 1 << 16;
constexpr Index kMostChunkRows = 1024;

template <class T>
class FloatSweep final : public Sweep {
 public:
  FloatSweep(const DenseIndex& index, const DenseRows& queries)
      : index_(index),
        rows_(queries),
        cols_(queries.cols),
        lanes_(kernels_.lanes),
        cosine_(std::holds_alternative<Cosine>(index.metric)),
        chunk_rows_(std::clamp(round_up(kChunkBytes / (cols_ * Index{sizeof(T)}), kRowGroup),
                               kRowGroup, kMostChunkRows)),
        limits_(lanes_),
        chunk_(chunk_rows_),
        converted_(cosine_ || !index.rows.as<T>() ? chunk_rows_ * cols_ : 0),
        hits_(chunk_rows_ * lanes_) {
    // Each step of the sum rounds, and so do the terms. A power of 1e-300 has a logarithm of 700.
    const auto* minkowski = std::get_if<Minkowski>(&index.metric);
    growth_ = std::exp((cols_ + 8 + (minkowski ? 4096 + 4 * minkowski->p : 0)) * kEpsilon);
  }

  bool is_exact() const override { return false; }
  Index first_chunk_rows() const override { return 4 * kRowGroup; }
  Index chunk_rows() const override { return chunk_rows_; }
  bool admit(const Query&) override { return true; }

  double limit_for(const Query&, double distance) const override {
    const auto limit = [&](const auto& metric) { return metric.limit(std::max(distance, 0.0)); };
    return widen(std::visit(limit, index_.metric));
  }

  double guess_limit(const Query&, double kth_score) const override {
    return widen(widen(admit_unreliable(kth_score * (1 + 1e-7))));
  }

  void select(Queries queries) override {
    queries_ = queries;
    panels_.resize(round_up(std::ssize(queries), lanes_) * cols_);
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
      for (Index lane = 0; lane < lanes_; ++lane) {
        // Rounding to T cannot take a limit below a score that was within it.
        limits_[lane] =
            lane < size ? static_cast<T>(queries_[first + lane]->shortlist.limit()) : -1;
      }
      const Index n_hits =
          kernels_.rough_sums(index_.metric, chunk_.data(), n_rows, cols_,
                              {&panels_[first * cols_], limits_.data()}, hits_.data());
      for (const ScanHit& hit : std::span(hits_.data(), n_hits)) {
        if (hit.row >= n_rows || hit.lane >= size) continue;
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

  // From a sum to a bound on its score, or the other way.
  double widen(double sum) const {
    if (cosine_) {  // Rounding to T moves each unit vector by up to half an epsilon.
      const double length = std::sqrt(sum) + 2 * kEpsilon;
      sum = length * length;
    }
    sum = sum * growth_ + kSmallest;
    return sum < kLargest ? sum : kInfinity;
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
  bool cosine_;
  Index chunk_rows_;
  double growth_;
  std::vector<T> panels_;
  Buffer<T> limits_;
  Buffer<const T*> chunk_;
  Buffer<T> converted_;
  Buffer<ScanHit> hits_;
  Queries queries_;
};

}  // namespace

std::unique_ptr<Sweep> make_float_sweep(const DenseIndex& index, const DenseRows& queries) {
  // High powers would often leave the range of float32.
  if (index.rows.as<float>() && queries.as<float>() && queries.cols <= kMostSingleCols &&
      !std::holds_alternative<Minkowski>(index.metric)) {
    return std::make_unique<FloatSweep<float>>(index, queries);
  }
  return std::make_unique<FloatSweep<double>>(index, queries);
}

}  // namespace nearplane::neighbors
