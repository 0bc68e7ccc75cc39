// The deciding distance, which every search path reports and orders by.
//
// It is a float64 sum over differences in column order, without fused multiply-add, so SIMD across
// points gives the same bits. _backend/fallback/distance.py is its twin. Each metric has:
//   add(sum, difference)  one step of the sum, for a scalar or an xsimd batch;
//   finish(sum, pair)     the distance, which revisits the pair if the sum cannot give it;
//   limit(distance)       a sum that no pair at or within that distance exceeds.
// A pair is any object whose for_each(f) calls f(x_j, q_j) in column order. It may leave out the
// columns where both are zero.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <variant>

#include "core/matrix.hpp"

namespace nearplane::neighbors {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Outside this range a sum of powers may have overflowed or lost terms to underflow.
inline constexpr double kSmallestSum = 0x1p-900;
inline constexpr double kLargestSum = 0x1p1000;

constexpr bool is_reliable(double sum) { return sum >= kSmallestSum && sum <= kLargestSum; }

// Widens a limit so that it admits the unreliable sums that could belong below it.
constexpr double admit_unreliable(double limit) {
  return limit > kLargestSum / 2 ? kInfinity : std::max(limit, kSmallestSum);
}

// A stored row, with `stride` between its columns, and a query. Under the cosine metric `scale`
// is the row's inverse_norm, and the query has been multiplied by its own.
template <class T>
struct DensePair {
  const T* row;
  const double* query;
  Index size;
  Index stride = 1;
  double scale = 1;

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Index j = 0; j < size; ++j) visit(row[j * stride] * scale, query[j]);
  }
};

template <class Metric, class Pair>
[[gnu::always_inline]] inline double sum_over(const Metric& metric, const Pair& pair,
                                              double unit = 1) {
  double sum = 0;
  pair.for_each([&](double x, double q) { sum = metric.add(sum, (x - q) / unit); });
  return sum;
}

template <class Metric, class Pair>
double distance(const Metric& metric, const Pair& pair) {
  return metric.finish(sum_over(metric, pair), pair);
}

struct Manhattan {
  template <class V>
  [[gnu::always_inline]] V add(V sum, V difference) const {
    using std::abs;
    return sum + abs(difference);
  }
  template <class Pair>
  double finish(double sum, const Pair&) const {
    return sum;
  }
  double limit(double distance) const { return distance; }
};

struct Chebyshev {
  template <class V>
  [[gnu::always_inline]] V add(V sum, V difference) const {
    using std::abs, std::max;
    return max(sum, abs(difference));
  }
  template <class Pair>
  double finish(double sum, const Pair&) const {
    return sum;
  }
  double limit(double distance) const { return distance; }
};

template <class Metric, class Pair>
[[gnu::noinline]] double root_in_largest_difference(const Metric& metric, const Pair pair) {
  const double unit = sum_over(Chebyshev{}, pair);
  if (unit == 0 || unit == kInfinity) return unit;
  return unit * metric.root(sum_over(metric, pair, unit));
}

// The root of a sum of powers. An unreliable sum is redone in units of the largest difference.
template <class Metric, class Pair>
[[gnu::always_inline]] inline double rescued_root(const Metric& metric, double sum,
                                                  const Pair& pair) {
  if (is_reliable(sum)) [[likely]]
    return metric.root(sum);
  return root_in_largest_difference(metric, pair);
}

struct Euclidean {
  template <class V>
  [[gnu::always_inline]] V add(V sum, V difference) const {
    return sum + difference * difference;
  }
  double root(double sum) const { return std::sqrt(sum); }
  template <class Pair>
  double finish(double sum, const Pair& pair) const {
    return rescued_root(*this, sum, pair);
  }
  double limit(double distance) const {
    return admit_unreliable(distance * distance * (1 + 0x1p-50));
  }
};

// For a fractional p, a batch's powers differ from a scalar's in the last digits: only filter
// with them.
struct Minkowski {
  explicit Minkowski(double exponent)
      : p(exponent), whole_p(p >= 1 && p <= 1024 && p == std::floor(p) ? static_cast<int>(p) : 0) {}

  template <class V>
  [[gnu::always_inline]] V add(V sum, V difference) const {
    using std::abs, std::pow;
    V base = abs(difference);
    if (whole_p == 0) return sum + pow(base, V(p));
    V power = whole_p & 1 ? base : V(1);
    for (int bits = whole_p >> 1; bits != 0; bits >>= 1) {
      base = base * base;
      if (bits & 1) power = power * base;
    }
    return sum + power;
  }
  double root(double sum) const { return std::pow(sum, 1 / p); }
  template <class Pair>
  double finish(double sum, const Pair& pair) const {
    return rescued_root(*this, sum, pair);
  }
  // Rounding 1 / p costs the root up to |log(sum)| units in the last place.
  double limit(double distance) const {
    return admit_unreliable(std::pow(distance * (1 + 1e-12), p) * (1 + 1e-12));
  }

  double p;
  int whole_p;  // Zero if p is fractional or very large.
};

// One minus the cosine, between rows multiplied by their inverse_norm. Near rows get half their
// squared distance, which keeps small angles accurate. The others get one minus their product,
// which puts orthogonal rows and zero rows at exactly 1.
struct Cosine {
  static constexpr double kNearSum = 0.5;
  // Scaling alone leaves parallel rows this far apart.
  static constexpr double kNoiseSum = 0x1p-100;
  // Beyond kNearSum / 2, with room for rounding: here the product alone gives the distance.
  static constexpr double kFar = 0.26;

  template <class V>
  [[gnu::always_inline]] V add(V sum, V difference) const {
    return sum + difference * difference;
  }
  static bool needs_product(double sum) { return sum >= kNearSum || sum <= kNoiseSum; }
  static double from_product(double product) { return std::min(1 - product, 2.0); }
  static double from_sums(double sum, double product) {
    if (!needs_product(sum)) return sum / 2;
    return sum <= kNoiseSum && product != 0 ? 0 : from_product(product);
  }
  template <class Pair>
  double finish(double sum, const Pair& pair) const {
    double product = 0;
    if (needs_product(sum)) pair.for_each([&](double x, double q) { product += x * q; });
    return from_sums(sum, product);
  }
  double limit(double distance) const { return 2 * distance * (1 + 1e-8) + kNoiseSum; }
};

// The fraction of the columns that differ.
struct Hamming {
  template <class V>
  [[gnu::always_inline]] V add(V sum, V difference) const {
    return sum + V(difference != V(0));
  }
  template <class Pair>
  double finish(double sum, const Pair&) const {
    return sum / n_cols;
  }
  double limit(double distance) const { return distance * n_cols * (1 + 0x1p-50); }

  double n_cols;
};

template <class T>
struct FromOrigin {
  const T* row;
  Index size;
  Index stride;

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Index j = 0; j < size; ++j) visit(row[j * stride], 0.0);
  }
};

// Zero for a zero row, and for one so short (under 1e-308) that the inverse overflows.
template <class T>
double inverse_norm(const T* row, Index size, Index stride = 1) {
  const FromOrigin<T> pair{row, size, stride};
  if (const double sum = sum_over(Euclidean{}, pair); is_reliable(sum)) return 1 / std::sqrt(sum);
  const double unit = sum_over(Chebyshev{}, pair);
  return 1 / unit == kInfinity ? 0 : 1 / unit / std::sqrt(sum_over(Euclidean{}, pair, unit));
}

using AnyMetric = std::variant<Euclidean, Cosine, Manhattan, Chebyshev, Minkowski, Hamming>;

inline bool sums_squares(const AnyMetric& metric) {
  return std::holds_alternative<Euclidean>(metric) || std::holds_alternative<Cosine>(metric);
}

inline AnyMetric metric_named(std::string_view name, double p, Index n_cols) {
  if (name == "euclidean") return Euclidean{};
  if (name == "cosine") return Cosine{};
  if (name == "manhattan") return Manhattan{};
  if (name == "chebyshev") return Chebyshev{};
  if (name == "hamming") return Hamming{static_cast<double>(n_cols)};
  require(name == "minkowski" && p > 0 && p < kInfinity, "The metric or its p is not supported.");
  return Minkowski(p);
}

}  // namespace nearplane::neighbors
