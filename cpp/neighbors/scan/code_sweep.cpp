// The sweep over codes.
//
// Why rounded codes lose no neighbour: clipping to the grid's box brings no two points further
// apart, and rounding then moves each by at most its error. So the distance between two codes is
// at most the true distance plus both errors, however far outside the box either point lies.
#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/buffer.hpp"
#include "neighbors/scan/sweep.hpp"

namespace nearplane::neighbors {
namespace {

constexpr Index kMostChunkRows = 4096;

class CodeSweep final : public Sweep {
 public:
  CodeSweep(const DenseIndex& index, const DenseRows& queries, Index block_size)
      : metric_(index.metric),
        codes_(*index.codes),
        rows_(queries),
        encoder_(codes_.coding, codes_.grid),
        n_words_(words_in_row(codes_.coding, queries.cols)),
        chunk_rows_(std::clamp(round_up(kChunkBytes / (4 * n_words_), kTileRows), kTileRows,
                               kMostChunkRows)),
        score_step_(is_exact() ? 1 : 2),
        words_(block_size * n_words_),
        run_starts_(block_size * n_runs()),
        encoded_(block_size),
        group_(std::min(block_size, kernels_.group_size)),
        hits_(group_.size() * hits_stride()),
        likeness_(hits_.size()),
        maxima_(hits_stride()) {}

  bool is_exact() const override { return codes_.coding != Coding::rounded; }
  Index first_chunk_rows() const override { return kMostChunkRows / 2; }
  Index chunk_rows() const override { return chunk_rows_; }

  bool admit(const Query& query) override {
    // One query mostly suits the divisor of the last. Only a first try may lead to a lower one.
    int divisor;
    std::optional<RowCode> code;
    for (bool is_first = true;; is_first = false) {
      divisor = suited_divisor_;
      code = encoder_.encode(rows_, query.row, query.scale, divisor, words_of(query));
      if (!code) return false;
      if (is_exact()) break;
      suited_divisor_ =
          kernels_.prepare_runs(words_of(query), n_words_, divisor, run_starts_of(query));
      if (suited_divisor_ == divisor || (suited_divisor_ < divisor && !is_first)) break;
    }
    // With this offset a score is the squared distance between the codes, less up to
    // score_step_ - 1.
    const double offset = code->rounding.sum_of_squares +
                          score_step_ * (128 - kernels_.row_bias) * code->rounding.sum;
    encoded_[query.slot] = {offset, codes_.error + code->error, divisor, false};
    return true;
  }

  double limit_for(const Query& query, double distance) const override {
    if (const auto* hamming = std::get_if<Hamming>(&metric_)) return hamming->limit(distance);
    const bool cosine = std::holds_alternative<Cosine>(metric_);
    const double length = cosine ? std::sqrt(Cosine{}.limit(std::max(distance, 0.0))) : distance;
    const double reach = length / codes_.grid.step * (1 + 1e-9) + encoded_[query.slot].errors;
    return reach * reach;
  }

  double guess_limit(const Query& query, double kth_score) const override {
    if (is_exact()) return kth_score + 0.5;
    // Rounding errors are nearly orthogonal to the difference of two rows, so they seldom
    // shorten it by more than this, in any number of dimensions.
    const double errors = encoded_[query.slot].errors;
    const double shortening = std::min(errors, 0.5 + encoded_[query.slot].divisor);
    const double reach = std::sqrt(kth_score + score_step_) + shortening + errors;
    return reach * reach;
  }

  void select(Queries queries) override { queries_ = queries; }

  void scan(Index begin, Index end) override {
    for (Index done = 0; done < std::ssize(queries_); done += group_.size()) {
      const Index size = std::min(group_.size(), std::ssize(queries_) - done);
      scan_group(queries_.subspan(done, size), begin, end);
    }
  }

 private:
  struct Encoded {
    double offset;  // A score is offset - score_step_ * likeness.
    double errors;  // The query's and any row's together, in grid steps.
    int divisor;
    bool flooded;  // Whether its limit lagged far behind in the last chunk, as on sorted rows.
  };

  void scan_group(Queries queries, Index begin, Index end) {
    const Index first = begin - begin % kPanelRows;
    const bool seeding = std::ranges::any_of(queries, [&](const Query* query) {
      return query->shortlist.is_short() || encoded_[query->slot].flooded;
    });
    for (Index i = 0; i < std::ssize(queries); ++i) {
      const Index room = i * hits_stride();
      const Query& query = *queries[i];
      group_[i] = {words_of(query),
                   encoded_[query.slot].divisor,
                   run_starts_of(query),
                   least_likeness(query),
                   &hits_[room],
                   0,
                   seeding ? &likeness_[room] : nullptr};
    }
    const CodePanels panels{codes_.words + first * n_words_, codes_.squared_norms + first, n_words_,
                            end - first};
    comparison()(panels, group_.data(), std::ssize(queries));
    for (Index i = 0; i < std::ssize(queries); ++i) {
      Query& query = *queries[i];
      if (seeding) seed(query, group_[i], begin - first, end - first);
      const double offset = encoded_[query.slot].offset;
      for (const CodeHit& hit : std::span(group_[i].hits, group_[i].n_hits)) {
        const Index position = first + hit.row;
        if (position < begin || position >= end) continue;
        query.shortlist.add(offset - score_step_ * hit.likeness, position);
      }
      const Index k = query.shortlist.k();
      encoded_[query.slot].flooded = k > 0 && group_[i].n_hits > 8 * k + 64;
    }
  }

  // Without a limit every row would be a hit, so the first rows are scored before any is listed.
  void seed(Query& query, CodeQuery& scored, Index begin, Index end) {
    const Index n_rows = round_up(end, kTileRows);
    std::fill(scored.likeness, scored.likeness + begin, kNoLikeness);
    std::fill(scored.likeness + end, scored.likeness + n_rows, kNoLikeness);
    const Index k = query.shortlist.k();
    // A query that follows no score already has its proven limit.
    const auto likeness =
        k > 0 ? kernels_.reached_by(scored, n_rows, k, maxima_.data()) : kNoLikeness;
    if (likeness != kNoLikeness) {
      const double score = encoded_[query.slot].offset - score_step_ * likeness;
      query.shortlist.lower_limit(guess_limit(query, score));
      scored.least_likeness = least_likeness(query);
    }
    kernels_.list_hits(scored, n_rows);
  }

  Index hits_stride() const { return chunk_rows_ + kTileRows; }
  std::int32_t* words_of(const Query& query) { return &words_[query.slot * n_words_]; }
  Index n_runs() const { return ceil_div(n_words_, kRunWords); }
  std::int32_t* run_starts_of(const Query& query) { return &run_starts_[query.slot * n_runs()]; }

  CompareCodes comparison() const {
    if (codes_.coding == Coding::rounded) return kernels_.products;
    return codes_.coding == Coding::bits ? kernels_.bit_matches : kernels_.byte_matches;
  }

  std::int32_t least_likeness(const Query& query) const {
    constexpr double kLargest = std::numeric_limits<std::int32_t>::max();
    const double least = (encoded_[query.slot].offset - query.shortlist.limit()) / score_step_;
    if (!(least > -kLargest)) return kNoLikeness;
    const auto truncated = static_cast<std::int32_t>(std::min(least, kLargest - 1));
    return truncated + (truncated < least);
  }

  const CodeKernels& kernels_ = simd::kernels<CodeKernels>();
  const AnyMetric& metric_;
  const Codes& codes_;
  const DenseRows& rows_;
  Encoder encoder_;
  Index n_words_;
  Index chunk_rows_;
  double score_step_;
  int suited_divisor_ = 1;
  Buffer<std::int32_t> words_, run_starts_;
  Buffer<Encoded> encoded_;
  Buffer<CodeQuery> group_;
  Buffer<CodeHit> hits_;
  Buffer<std::int32_t> likeness_, maxima_;
  Queries queries_;
};

}  // namespace

std::unique_ptr<Sweep> make_code_sweep(const DenseIndex& index, const DenseRows& queries,
                                       Index block_size) {
  return std::make_unique<CodeSweep>(index, queries, block_size);
}

}  // namespace nearplane::neighbors
