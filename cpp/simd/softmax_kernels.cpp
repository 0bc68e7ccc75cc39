#include "simd/softmax_kernels.hpp"

#include <algorithm>

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using Doubles = Batch<double>;
constexpr Index kWidth = kLanes<double>;

// Up to kWidth consecutive rows of a matrix, one in each lane.
template <class T>
struct Lanes {
  Matrix<T> rows;

  Doubles get(Index column) const {
    if (rows.cols == 1 && rows.rows == kWidth) return load(rows.data);
    alignas(64) double values[kWidth] = {};
    for (Index i = 0; i < rows.rows; ++i) values[i] = rows(i, column);
    return load(values);
  }
  void set(Index column, Doubles batch) const {
    alignas(64) double values[kWidth];
    batch.store_aligned(values);
    for (Index i = 0; i < rows.rows; ++i) rows(i, column) = values[i];
  }
};

void two_classes(Lanes<const double> scores, bool logarithm, Lanes<double> result) {
  const Doubles score = scores.get(0), distance = -xsimd::abs(score), odds = xsimd::exp(distance);
  const Doubles larger = logarithm ? 0.0 - xsimd::log1p(odds) : 1.0 / (1.0 + odds);
  const Doubles smaller = logarithm ? larger + distance : larger * odds;
  result.set(0, xsimd::select(score > 0.0, smaller, larger));
  result.set(1, xsimd::select(score > 0.0, larger, smaller));
}

void many_classes(const double* scores, Index size, bool logarithm, double* result) {
  // A score that overflowed must not meet itself as infinity minus infinity.
  constexpr double kLimit = 1e307;
  const double top = std::clamp(*std::max_element(scores, scores + size), -kLimit, kLimit);
  Doubles sums(0.0);
  Index n_top = 0;
  for (Index k = 0; k < size; ++k) {
    result[k] = std::clamp(scores[k], -kLimit, kLimit) - top;
    n_top += result[k] == 0;
  }
  for (Index k = 0; k < size; k += kWidth) {
    const Index count = std::min(kWidth, size - k);
    const Doubles distance = load_first(result + k, count), terms = xsimd::exp(distance);
    sums += xsimd::select(distance == 0.0, Doubles(0.0), terms);
    if (logarithm) continue;
    alignas(64) double values[kWidth];
    terms.store_aligned(values);
    std::copy_n(values, count, result + k);
  }
  const double excess = xsimd::reduce_add(sums) + (n_top - 1);
  const double factor = logarithm ? 1 : 1 / (1 + excess),
               shift = logarithm ? std::log1p(excess) : 0;
  for (Index k = 0; k < size; ++k) result[k] = result[k] * factor - shift;
}

void probabilities(Matrix<const double> scores, bool logarithm, Matrix<double> result) {
  if (scores.cols > 1) {
    for (Index i = 0; i < scores.rows; ++i) {
      many_classes(scores.row(i), scores.cols, logarithm, result.row(i));
    }
    return;
  }
  for (Index i = 0; i < scores.rows; i += kWidth) {
    const Index end = std::min(i + kWidth, scores.rows);
    two_classes({scores.slice(i, end)}, logarithm, {result.slice(i, end)});
  }
}

// A whole store may run into the next row, which is written afterwards, but not past `limit`.
[[gnu::always_inline]] inline void store_before(Doubles values, double* to, const double* limit) {
  if (limit - to >= kWidth) return values.store_unaligned(to);
  for (Index i = 0; i < limit - to; ++i) to[i] = values.get(i);
}

void precondition(Matrix<const double> residual, const double* intercepts, const double* means,
                  const double* inverse, double* result, double* sums) {
  const Index size = residual.size(), n_scores = residual.cols;
  const auto part = [&](Index at, Index count, Doubles intercept, Doubles& sum) {
    const Doubles mean = load_first(means + at, count);
    const Doubles value = xsimd::fnma(mean, intercept, load_first(residual.data + at, count)) *
                          load_first(inverse + at, count);
    sum = xsimd::fma(mean, value, sum);
    return value;
  };
  if (n_scores == 1) {
    Doubles sum(0.0);
    for (Index j = 0; j < size; j += kWidth) {
      const Doubles value = part(j, std::min(kWidth, size - j), Doubles(*intercepts), sum);
      store_before(value, result + j, result + size);
    }
    *sums += xsimd::reduce_add(sum);
    return;
  }
  const double share = 1.0 / n_scores;
  for (Index row = 0; row < size; row += n_scores) {
    Doubles total(0.0);
    for (Index k = 0; k < n_scores; k += kWidth) {
      const Index count = std::min(kWidth, n_scores - k);
      Doubles sum = load(sums + k);
      const Doubles value = part(row + k, count, load_first(intercepts + k, count), sum);
      sum.store_unaligned(sums + k);
      store_before(value, result + row + k, result + size);
      total += value;
    }
    const double mean = xsimd::reduce_add(total) * share;
    for (Index k = row; k < row + n_scores; k += kWidth) {
      const Doubles value = load_first(result + k, std::min(kWidth, size - k));
      store_before(value - mean, result + k, result + size);
    }
  }
}

constexpr SoftmaxKernels kSoftmaxKernels{.probabilities = probabilities,
                                         .precondition = precondition};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kSoftmaxKernels)
