#include "simd/softmax_kernels.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "simd/dense_reader.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

constexpr Index kWidth = kLanes<double>;

// Consecutive rows of a matrix, one in each lane. Spare lanes repeat the last row.
template <class T>
struct Lanes {
  T* rows[kWidth];

  Lanes(Matrix<T> matrix, Index first) {
    for (Index i = 0; i < kWidth; ++i) rows[i] = matrix.row(std::min(first + i, matrix.rows - 1));
  }
  [[gnu::always_inline]] Doubles get(Index column) const {
    return from_lanes([&](Index i) { return rows[i][column]; });
  }
  [[gnu::always_inline]] void set(Index column, Doubles batch) const {
    alignas(64) double values[kWidth];
    batch.store_aligned(values);
    for (Index i = 0; i < kWidth; ++i) rows[i][column] = values[i];
  }
};

void two_classes(Lanes<const double> scores, bool logarithm, Lanes<double> result) {
  const Doubles score = scores.get(0), distance = -xsimd::abs(score), odds = xsimd::exp(distance);
  const Doubles larger = logarithm ? 0.0 - xsimd::log1p(odds) : 1.0 / (1.0 + odds);
  const Doubles smaller = logarithm ? larger + distance : larger * odds;
  result.set(0, xsimd::select(score > 0.0, smaller, larger));
  result.set(1, xsimd::select(score > 0.0, larger, smaller));
}

// `kept` has room for a vector for each class.
void many_classes(Lanes<const double> scores, Index size, bool logarithm, double* kept,
                  Lanes<double> result) {
  // A score that overflowed must not meet itself as infinity minus infinity.
  const Doubles lowest(-1e307), highest(1e307), zero(0.0), one(1.0);
  Doubles top = lowest, others = zero, ties = -one;
  for (Index k = 0; k < size; ++k) {
    const Doubles score = scores.get(k);
    const Doubles finite =
        xsimd::select(score > highest, highest, xsimd::select(score < lowest, lowest, score));
    finite.store_aligned(kept + k * kWidth);
    top = xsimd::max(top, finite);
  }
  for (Index k = 0; k < size; ++k) {
    const Doubles distance = load(kept + k * kWidth) - top, term = xsimd::exp(distance);
    others += xsimd::select(distance == zero, zero, term);
    ties += xsimd::select(distance == zero, one, zero);
    (logarithm ? distance : term).store_aligned(kept + k * kWidth);
  }
  const Doubles factor = logarithm ? one : one / (one + (others + ties));
  const Doubles shift = logarithm ? xsimd::log1p(others + ties) : zero;
  for (Index k = 0; k < size; ++k) result.set(k, load(kept + k * kWidth) * factor - shift);
}

void probabilities(Matrix<const double> scores, bool logarithm, Matrix<double> result) {
  Buffer<double> kept(scores.cols * kWidth);
  for (Index i = 0; i < scores.rows; i += kWidth) {
    if (scores.cols == 1) {
      two_classes({scores, i}, logarithm, {result, i});
    } else {
      many_classes({scores, i}, scores.cols, logarithm, kept.data(), {result, i});
    }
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
