#include "simd/residual_kernels.hpp"

#include "linear/extended.hpp"
#include "simd/dense_reader.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

constexpr Index kBlockRows = ResidualTask::kBlockRows;
// Independent sums in flight, enough to hide the latency of a two-sum.
constexpr Index kVectors = 4;
// A tile takes two steps for each feature, in which it must fetch as much as it reads.
constexpr Index kStepLines = ceil_div(kVectors * kDoubles * Index{sizeof(double)}, 2 * kCacheLine);

template <class V>
[[gnu::always_inline]] inline void add_product(Extended<V>& sum, V x, const Extended<V>& factor) {
#if defined(__FMA__) || defined(__aarch64__)
  // A two-sum in which one fused operation also recovers what the product rounded away.
  const V total = sum.high + x * factor.high, taken = total - sum.high;
  const V error = (sum.high - (total - taken)) + xsimd::fma(x, factor.high, -taken);
  sum = {total, sum.low + xsimd::fma(x, factor.low, error)};
#else
  const Extended<V> product = split_product(x, factor.high);
  sum.add({product.high, product.low + x * factor.low});
#endif
}

template <class V>
[[gnu::always_inline]] inline Extended<V> multiply(V x, const Extended<V>& factor) {
  Extended<V> product{V(0.0), V(0.0)};
  add_product(product, x, factor);
  return product;
}

double target(const ResidualProblem& problem, Index row, Index output) {
  return output < problem.targets.cols ? problem.targets(row, output) : 0.0;
}

// Calls add(sum, v) for each of the kVectors vectors of rows.
template <class Add>
[[gnu::always_inline]] inline void accumulate(LaneSums& sums, const Add& add) {
  Extended<Doubles> sum{load(sums.high), load(sums.low)};
#pragma GCC unroll 4
  for (Index v = 0; v < kVectors; ++v) add(sum, v);
  sum.high.store_aligned(sums.high);
  sum.low.store_aligned(sums.low);
}

// kVectors vectors of rows. Feature j is at columns[j * kBlockRows].
void add_tile(const double* columns, const double* targets, const double* weights,
              const double* high, const double* low, Index width, Lookahead& lookahead,
              LaneSums* sums) {
  const auto feature = [&](Index j, Index v) {
    return Doubles::load_aligned(columns + j * kBlockRows + v * kDoubles);
  };
  Extended<Doubles> residuals[kVectors], weighted[kVectors];
  for (Index v = 0; v < kVectors; ++v) {
    residuals[v] = {load(targets + v * kDoubles), 0.0};
    residuals[v].add({-high[width], -low[width]});
  }
  Lookahead ahead = lookahead;
  for (Index j = 0; j < width; ++j) {
    ahead.step<kStepLines>();
    const Extended<Doubles> factor{-high[j], -low[j]};
#pragma GCC unroll 4
    for (Index v = 0; v < kVectors; ++v) add_product(residuals[v], feature(j, v), factor);
  }
  for (Index v = 0; v < kVectors; ++v) {
    residuals[v] = residuals[v].normalized();
    weighted[v] = multiply(load(weights + v * kDoubles), residuals[v]);
  }
  accumulate(sums[width], [&](auto& sum, Index v) { sum.add(weighted[v]); });
  accumulate(sums[width + 1],
             [&](auto& sum, Index v) { sum.high += weighted[v].high * residuals[v].high; });
  for (Index j = 0; j < width; ++j) {
    ahead.step<kStepLines>();
    accumulate(sums[j], [&](auto& sum, Index v) { add_product(sum, feature(j, v), weighted[v]); });
  }
  lookahead = ahead;
}

// Lanes run along the rows, which spares every row an extended sum across lanes.
void add_dense_rows(const DenseView& X, const ResidualProblem& problem, const ResidualTask& task) {
  double* const columns = task.scratch;
  double ones[kBlockRows], padded[kBlockRows], gathered[kBlockRows] = {};
  std::fill_n(ones, kBlockRows, 1.0);
  for (Index first = task.begin; first < task.end; first += kBlockRows) {
    const Index stop = std::min(task.end, first + kBlockRows), count = stop - first;
    const double* weights = problem.weights.empty() ? ones : &problem.weights[first];
    if (count < kBlockRows) {
      std::fill_n(columns, X.cols * kBlockRows, 0.0);
      std::fill(std::copy_n(weights, count, padded), std::end(padded), 0.0);
      weights = padded;
    }
    read_vectors(X.slice(first, stop).transposed(), [=](Index j, Index i, Doubles values) {
      values.store_aligned(columns + j * kBlockRows + i);
    });
    const Index later = std::min(X.rows, stop + kBlockRows);
    Lookahead ahead(X.slice(later, std::min(X.rows, later + kBlockRows)));
    for (Index c = 0; c < task.n_outputs; ++c) {
      const Index output = task.first_output + c;
      const bool in_place = output == 0 && problem.targets.cols == 1 && count == kBlockRows;
      for (Index i = 0; i < count && !in_place; ++i) {
        gathered[i] = target(problem, first + i, output);
      }
      const double* targets = in_place ? problem.targets.row(first) : gathered;
      for (Index i = 0; i < count; i += kVectors * kDoubles) {
        add_tile(columns + i, targets + i, weights + i, problem.high.row(output),
                 problem.low.row(output), X.cols, ahead, task.sums.row(c));
      }
    }
  }
}

// Lanes run along the outputs, of which each redundant column adds one.
template <class T>
void add_sparse_rows(const Csr<T>& X, const ResidualProblem& problem, const ResidualTask& task) {
  for (Index c = 0; c < task.n_outputs; c += kDoubles) {
    const Index lane = c % LaneSums::kLanes, first = task.first_output + c;
    const LaneSums* coef = task.coef.row(c / LaneSums::kLanes);
    LaneSums* sums = task.sums.row(c / LaneSums::kLanes);
    const auto read = [lane](const LaneSums& from) {
      return Extended<Doubles>{load(from.high + lane), load(from.low + lane)};
    };
    const auto add_to = [&](LaneSums& to, Doubles x, const Extended<Doubles>& factor) {
      Extended<Doubles> sum = read(to);
      add_product(sum, x, factor);
      sum.high.store_aligned(to.high + lane);
      sum.low.store_aligned(to.low + lane);
    };
    const Index n_targets = std::clamp<Index>(problem.targets.cols - first, 0, kDoubles);
    for (Index i = task.begin; i < task.end; ++i) {
      const SparseRow<T> row = X.row(i);
      Extended<Doubles> residual{0.0, 0.0};
      if (n_targets > 0) residual.high = load_first(&problem.targets(i, first), n_targets);
      add_product<Doubles>(residual, -1.0, read(coef[X.cols]));
      for (Index p = 0; p < row.size; ++p) {
        add_product<Doubles>(residual, -double{row.values[p]}, read(coef[row.columns[p]]));
      }
      residual = residual.normalized();
      const auto weighted =
          multiply<Doubles>(problem.weights.empty() ? 1.0 : problem.weights[i], residual);
      add_to(sums[X.cols], 1.0, weighted);
      add_to(sums[X.cols + 1], residual.high, weighted);
      for (Index p = 0; p < row.size; ++p) {
        add_to(sums[row.columns[p]], double{row.values[p]}, weighted);
      }
    }
  }
}

constexpr ResidualKernels<DenseView> kDenseKernels{.add_rows = add_dense_rows};
template <class T>
constexpr ResidualKernels<Csr<T>> kSparseKernels{.add_rows = add_sparse_rows<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kDenseKernels)
NEARPLANE_EXPORT_KERNELS(kSparseKernels<float>)
NEARPLANE_EXPORT_KERNELS(kSparseKernels<double>)
