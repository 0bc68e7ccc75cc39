#include "linear/loss_pass.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "core/buffer.hpp"

namespace nearplane {
namespace {

// In values of X times scores: some 10 us of work is worth a task, and some 1 ms a poll.
constexpr Index kWorkPerBlock = 50'000;
constexpr Index kWorkPerPoll = 2'000'000;
constexpr Index kMaxBlocks = 64;
// Values in a task that only copies or adds coefficients.
constexpr Index kCopyBlock = 16'384;

// Where the kernels keep the entry for a feature and a score.
struct Layout {
  Index n_features, n_scores, width, feature_stride, score_stride, intercepts, size;

  Layout(bool dense, Index features, Index scores, Index lanes)
      : n_features(features), n_scores(scores) {
    width = dense ? round_up(features, lanes) : scores == 1 ? 1 : round_up(scores, lanes);
    feature_stride = dense ? 1 : width;
    score_stride = dense ? width : 1;
    intercepts = width * (dense ? scores : features);
    size = round_up(intercepts + scores, 8);
  }

  // Calls visit(position in the caller's matrix, position in the packed one) for every entry.
  template <class Visit>
  void for_each(Context& context, const Visit& visit) const {
    context.parallel_blocks(
        n_features, kCopyBlock / n_scores + 1, [&](Index begin, Index end, int) {
          if (feature_stride == n_scores && (score_stride == 1 || n_scores == 1)) {
            for (Index i = begin * n_scores, last = end * n_scores; i < last; ++i) visit(i, i);
            return;
          }
          for (Index j = begin; j < end; ++j) {
            for (Index k = 0; k < n_scores; ++k) {
              visit(j * n_scores + k, j * feature_stride + k * score_stride);
            }
          }
        });
    for (Index k = 0; k < n_scores; ++k) visit(n_features * n_scores + k, intercepts + k);
  }
};

Buffer<double> pack(Context& context, const Layout& layout, Matrix<const double> coef) {
  if (!coef.data) return {};
  Buffer<double> packed(layout.size);
  const bool padded = layout.intercepts > layout.n_features * layout.n_scores;
  std::fill(packed.begin() + (padded ? 0 : layout.intercepts), packed.end(), 0.0);
  layout.for_each(context, [to = packed.data(), from = coef.data](Index plain, Index place) {
    to[place] = from[plain];
  });
  return packed;
}

// Adds the blocks' sums in order, so that the result does not depend on the threads.
void unpack(Context& context, const Layout& layout, Buffer<double>& partial, Matrix<double> sums) {
  double* first = partial.data();
  context.parallel_blocks(layout.size, kCopyBlock, [&](Index begin, Index end, int) {
    for (const double* other = first + layout.size; other < partial.end(); other += layout.size) {
      for (Index i = begin; i < end; ++i) first[i] += other[i];
    }
  });
  layout.for_each(context,
                  [first, to = sums.data](Index plain, Index place) { to[plain] = first[place]; });
}

}  // namespace

template <class Rows>
double run_pass(Context& context, const Rows& X, std::span<const double> shift, const Pass& pass,
                Index count, Matrix<const double> coef, Matrix<double> sums) {
  constexpr bool kDense = std::is_same_v<Rows, Matrix<const typename Rows::Value>>;
  const auto& kernels = simd::kernels<LossKernels<Rows>>();
  const Layout layout(kDense, X.cols, pass.n_scores, kernels.lanes);
  const Buffer<double> packed_coef = pack(context, layout, coef);
  Buffer<double> padded_shift(kDense ? layout.width : 0, 0.0);
  if (kDense) std::ranges::copy(shift, padded_shift.begin());

  // Each block has sums of its own, so it must hold several values for each feature.
  const Index row_size = X.size() / std::max(X.rows, Index{1}) + 1;
  const Index row_work = (row_size + 16) * (pass.n_scores + (kDense ? 0 : 4));
  const Index most = std::min(count * row_work / kWorkPerBlock,
                              std::max(count * row_size / (16 * X.cols + 1), Index{2}));
  const auto wanted = std::bit_floor(std::uint64_t(std::clamp(most, Index{1}, kMaxBlocks)));
  const Index block = round_up(count / static_cast<Index>(wanted) + 1, 16);
  const Index n_blocks = std::max(ceil_div(count, block), Index{1});
  const Index poll_rows = round_up(kWorkPerPoll / row_work + 1, 16);

  const Index sums_size = sums.data ? layout.size : 0;
  const Index scratch_size =
      tile_doubles(pass.n_scores) + 2 * dense_tile_rows(layout.width) * layout.width;
  Buffer<double> partial(n_blocks * sums_size), scratch(context.threads() * scratch_size);
  std::vector<double> losses(n_blocks);
  context.parallel_for(n_blocks, [&](Index index, int slot) {
    const Packed packed{layout.width,
                        layout.intercepts,
                        padded_shift.data(),
                        packed_coef.data(),
                        partial.data() + index * sums_size,
                        scratch.data() + slot * scratch_size};
    std::fill_n(packed.sums, sums_size, 0.0);
    const Index end = std::min(count, (index + 1) * block);
    for (Index begin = index * block; begin < end; begin += poll_rows) {
      context.poll();
      losses[index] += kernels.run(X, pass, packed, begin, std::min(end, begin + poll_rows));
    }
  });
  if (sums.data) unpack(context, layout, partial, sums);
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

#define NEARPLANE_INSTANTIATE(Rows)                                                            \
  template double run_pass(Context&, const Rows&, std::span<const double>, const Pass&, Index, \
                           Matrix<const double>, Matrix<double>);
NEARPLANE_INSTANTIATE(Matrix<const float>)
NEARPLANE_INSTANTIATE(Matrix<const double>)
NEARPLANE_INSTANTIATE(Csr<float>)
NEARPLANE_INSTANTIATE(Csr<double>)

}  // namespace nearplane
