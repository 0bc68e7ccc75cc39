#include "linear/residuals.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "linear/extended.hpp"

namespace nearplane {
namespace {

using Sum = Extended<double>;

// Outputs that share a pass. Their sums should fit the second-level cache.
constexpr Index kOutputsPerPass = 16;
constexpr Index kMaxChunks = 64;
constexpr Index kMinChunkRows = 1024;
constexpr Index kRowsBetweenPolls = 256;
constexpr Index kLanes = LaneSums::kLanes;

template <class Rows>
constexpr bool kDense = std::is_same_v<Rows, DenseView>;

// The coefficients of some outputs, each in a lane.
Buffer<LaneSums> in_lanes(const ResidualProblem& problem, Index first, Index count) {
  const Index size = problem.high.cols;
  Buffer<LaneSums> coef(ceil_div(count, kLanes) * size, {});
  for (Index c = 0; c < count; ++c) {
    for (Index j = 0; j < size; ++j) {
      coef[c / kLanes * size + j].high[c % kLanes] = problem.high(first + c, j);
      coef[c / kLanes * size + j].low[c % kLanes] = problem.low(first + c, j);
    }
  }
  return coef;
}

template <class Rows>
void sum_chunk(Context& context, const Rows& X, const ResidualProblem& problem, Index begin,
               Index end, Index first_output, const LaneSums* coef, Matrix<Sum> totals) {
  const Index lines = kDense<Rows> ? totals.rows : ceil_div(totals.rows, kLanes);
  Buffer<LaneSums> memory(lines * totals.cols, {});
  const Matrix<LaneSums> lanes{memory.data(), lines, totals.cols};
  Buffer<double> scratch(kDense<Rows> ? X.cols * ResidualTask::kBlockRows : 0);
  for (Index first = begin; first < end; first += kRowsBetweenPolls) {
    context.poll();
    const ResidualTask task{first,         std::min(end, first + kRowsBetweenPolls),
                            first_output,  totals.rows,
                            lanes,         {coef, lines, X.cols + 1},
                            scratch.data()};
    simd::kernels<ResidualKernels<Rows>>().add_rows(X, problem, task);
  }
  for (Index c = 0; c < totals.rows; ++c) {
    for (Index j = 0; j < totals.cols; ++j) {
      const LaneSums& parts = lanes(kDense<Rows> ? c : c / kLanes, j);
      Sum total{0, 0};
      if constexpr (kDense<Rows>) {
        for (Index k = 0; k < kLanes; ++k) total.add({parts.high[k], parts.low[k]});
      } else {
        total = {parts.high[c % kLanes], parts.low[c % kLanes]};
      }
      totals(c, j) = total.normalized();
    }
  }
}

void round_shifted(const Sum* totals, std::span<const double> shift, double* products) {
  const Index width = std::ssize(shift);
  const Sum residuals = totals[width].normalized();
  for (Index j = 0; j < width; ++j) {
    Sum total = totals[j];
    total.add(split_product(-shift[j], residuals.high));
    products[j] = total.high + (total.low - shift[j] * residuals.low);
  }
  products[width] = residuals.high;
  products[width + 1] = totals[width + 1].high;
}

}  // namespace

template <class Rows>
void residual_products(Context& context, const Rows& X, const ResidualProblem& problem,
                       std::span<const double> shift, Matrix<double> products) {
  const Index chunk = round_up(std::max(kMinChunkRows, X.rows / kMaxChunks), kRowsBetweenPolls);
  const Index n_chunks = ceil_div(X.rows, chunk);
  for (Index first = 0; first < products.rows; first += kOutputsPerPass) {
    const Index outputs = std::min(kOutputsPerPass, products.rows - first);
    const Index size = outputs * products.cols;
    Buffer<Sum> partial(n_chunks * size), totals(size, {0, 0});
    const Buffer<LaneSums> coef = in_lanes(problem, first, kDense<Rows> ? 0 : outputs);
    context.parallel_blocks(X.rows, chunk, [&](Index begin, Index end, int) {
      const Matrix<Sum> sums{&partial[begin / chunk * size], outputs, products.cols};
      sum_chunk(context, X, problem, begin, end, first, coef.data(), sums);
    });
    for (Index offset = 0; offset < partial.size(); offset += size) {
      for (Index i = 0; i < size; ++i) totals[i].add(partial[offset + i]);
    }
    for (Index c = 0; c < outputs; ++c) {
      round_shifted(&totals[c * products.cols], shift, products.row(first + c));
    }
  }
}

template void residual_products(Context&, const DenseView&, const ResidualProblem&,
                                std::span<const double>, Matrix<double>);
template void residual_products(Context&, const Csr<float>&, const ResidualProblem&,
                                std::span<const double>, Matrix<double>);
template void residual_products(Context&, const Csr<double>&, const ResidualProblem&,
                                std::span<const double>, Matrix<double>);

}  // namespace nearplane
