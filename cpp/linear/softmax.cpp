#include "linear/softmax.hpp"

#include <numeric>
#include <vector>

#include "simd/softmax_kernels.hpp"

namespace nearplane {
namespace {

constexpr Index kBlockValues = 8192;

}  // namespace

void probabilities(Context& context, Matrix<const double> scores, bool logarithm,
                   Matrix<double> result) {
  const auto& kernels = simd::kernels<SoftmaxKernels>();
  const Index block = kBlockValues / scores.cols + 1;
  context.parallel_blocks(scores.rows, block, [&](Index begin, Index end, int) {
    kernels.probabilities(scores.slice(begin, end), logarithm, result.slice(begin, end));
  });
}

void precondition(Context& context, Matrix<const double> residual, Matrix<const double> means,
                  Matrix<const double> inverse, Matrix<double> result) {
  const auto& kernels = simd::kernels<SoftmaxKernels>();
  const Index n_features = residual.rows - 1, n_scores = residual.cols;
  const Index block = kBlockValues / n_scores + 1, stride = round_up(n_scores, 8) + 8;
  std::vector<double> sums(ceil_div(n_features, block) * stride);
  context.parallel_blocks(n_features, block, [&](Index begin, Index end, int) {
    kernels.precondition(residual.slice(begin, end), residual.row(n_features), means.row(begin),
                         inverse.row(begin), result.row(begin), &sums[begin / block * stride]);
  });
  double* intercepts = result.row(n_features);
  for (Index k = 0; k < n_scores; ++k) {
    intercepts[k] = residual(n_features, k) * inverse(n_features, k);
    for (Index i = k; i < std::ssize(sums); i += stride) intercepts[k] -= sums[i];
  }
  if (n_scores == 1) return;
  const double mean = std::accumulate(intercepts, intercepts + n_scores, 0.0) / n_scores;
  for (Index k = 0; k < n_scores; ++k) intercepts[k] -= mean;
}

}  // namespace nearplane
