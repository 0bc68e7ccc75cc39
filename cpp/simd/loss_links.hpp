// From a tile of scores to multipliers, in place, with one row in each lane.
#pragma once

#include <algorithm>

#include "simd/loss_kernels.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA::loss {

using Doubles = Batch<double>;
inline constexpr Index kWidth = kLanes<double>;

// Rows past `count` have zero weight.
struct Tile {
  Index begin;  // The position of its first row in the row list.
  Index count;
  Index n_rows;    // Of X.
  double* scores;  // kTileRows apart.
  double* weights;
  double* labels;  // With room for a run of each score.
};

[[gnu::always_inline]] inline void store_first(Doubles values, double* to, Index count) {
  if (count >= kWidth) return values.store_unaligned(to);
  for (Index i = 0; i < count; ++i) to[i] = values.get(i);
}

// Copies the tile's part of a per-row array, and pads it with zeros.
template <class T>
inline void gather(const Pass& pass, const Tile tile, const T* from, double* __restrict to) {
  if (pass.rows) {
    const Index* rows = pass.rows + tile.begin;
    for (Index i = 0; i < tile.count; ++i) to[i] = from[rows[i]];
  } else {
    for (Index i = 0; i < tile.count; ++i) to[i] = from[tile.begin + i];
  }
  for (Index i = tile.count; i % kWidth; ++i) to[i] = 0;
}

// exp(x) for x <= 0. The floor keeps later products clear of slow subnormal numbers.
[[gnu::always_inline]] inline Doubles decay(Doubles x) {
  return xsimd::exp(xsimd::max(x, Doubles(-150.0)));
}

// Without weights, the logarithms of a tile are taken together: `excess` is the product of the
// factors 1 + odds, less one, which keeps the digits of a loss near zero.
inline Doubles logistic(const Pass pass, const Tile tile) {
  Doubles total(0.0), excess(0.0);
  for (Index i = 0; i < tile.count; i += kWidth) {
    const Doubles weight = load(tile.weights + i), sign = 2.0 * load(tile.labels + i) - 1.0;
    const Doubles margin = sign * load(tile.scores + i);
    const Doubles odds = decay(-xsimd::abs(margin)), larger = 1.0 / (1.0 + odds);
    const Doubles smaller = odds * larger;
    total += weight * 0.5 * (xsimd::abs(margin) - margin);
    if (pass.weights) {
      total += weight * xsimd::log1p(odds);
    } else {
      excess = xsimd::fma(weight * odds, 1.0 + excess, excess);
    }
    (-sign * weight * xsimd::select(margin > 0.0, smaller, larger)).store_aligned(tile.scores + i);
    store_first(weight * smaller * larger, pass.written + tile.begin + i, tile.count - i);
  }
  return total + xsimd::log1p(excess);
}

inline Doubles squared_hinge(const Pass pass, const Tile tile) {
  Doubles total(0.0);
  for (Index i = 0; i < tile.count; i += kWidth) {
    const Doubles weight = load(tile.weights + i), sign = 2.0 * load(tile.labels + i) - 1.0;
    const Doubles slack = 1.0 - sign * load(tile.scores + i);
    const Doubles curvature = xsimd::select(slack <= 0.0, Doubles(0.0), 2.0 * weight);
    total += 0.5 * curvature * slack * slack;
    (-sign * curvature * slack).store_aligned(tile.scores + i);
    store_first(curvature, pass.written + tile.begin + i, tile.count - i);
  }
  return total;
}

inline Doubles smooth_hinge(const Pass pass, const Tile tile) {
  const double width = pass.smoothing, steepness = 1 / width;
  Doubles total(0.0);
  for (Index i = 0; i < tile.count; i += kWidth) {
    const Doubles weight = load(tile.weights + i), sign = 2.0 * load(tile.labels + i) - 1.0;
    const Doubles depth = (1.0 - sign * load(tile.scores + i)) * steepness + 0.5;
    const Doubles pull = xsimd::clip(depth, Doubles(0.0), Doubles(1.0));
    total += weight * pull * (depth - 0.5 * pull) * width;
    (-sign * weight * pull).store_aligned(tile.scores + i);
    store_first(xsimd::select(pull == depth, weight * steepness, Doubles(0.0)),
                pass.written + tile.begin + i, tile.count - i);
  }
  return total;
}

inline Doubles softmax(const Pass pass, const Tile tile) {
  Doubles total(0.0);
  for (Index i = 0; i < tile.count; i += kWidth) {
    const Doubles weight = load(tile.weights + i), label = load(tile.labels + i);
    double* scores = tile.scores + i;
    Doubles top = load(scores), own = top, sum(0.0);
    for (Index k = 1; k < pass.n_scores; ++k) {
      const Doubles score = load(scores + k * kTileRows);
      top = xsimd::max(top, score);
      own = xsimd::select(label == static_cast<double>(k), score, own);
    }
    // Keeping the row's own class out of the sum keeps the digits of a loss near zero.
    for (Index k = 0; k < pass.n_scores; ++k) {
      const Doubles term = decay(load(scores + k * kTileRows) - top);
      term.store_aligned(scores + k * kTileRows);
      sum += xsimd::select(label == static_cast<double>(k), Doubles(0.0), term);
    }
    const Doubles excess = sum + (decay(own - top) - 1.0), inverse = 1.0 / (1.0 + excess);
    total += weight * (xsimd::log1p(excess) + (top - own));
    for (Index k = 0; k < pass.n_scores; ++k) {
      const Doubles probability = load(scores + k * kTileRows) * inverse;
      store_first(probability, pass.written + k * tile.n_rows + tile.begin + i, tile.count - i);
      (weight * xsimd::select(label == static_cast<double>(k), -sum * inverse, probability))
          .store_aligned(scores + k * kTileRows);
    }
  }
  return total;
}

inline void softmax_product(const Pass pass, const Tile tile) {
  const Index size = pass.n_scores * kTileRows;
  for (Index k = 0; k < pass.n_scores; ++k) {
    const double* given = pass.given + k * tile.n_rows;
    gather(pass, tile, given, tile.labels + k * kTileRows);
    if (pass.rows) continue;
    // There are more runs than the hardware follows.
    for (Index i = 0; i < tile.count; i += 8)
      __builtin_prefetch(given + tile.begin + tile.count + i);
  }
  for (Index i = 0; i < tile.count; i += kWidth) {
    const Doubles weight = load(tile.weights + i);
    Doubles mean(0.0);
    for (Index at = i; at < size; at += kTileRows) {
      mean = xsimd::fma(load(tile.labels + at), load(tile.scores + at), mean);
    }
    for (Index at = i; at < size; at += kTileRows) {
      (weight * load(tile.labels + at) * (load(tile.scores + at) - mean))
          .store_aligned(tile.scores + at);
    }
  }
}

// Returns the tile's loss, spread over the lanes.
inline Doubles apply_link(const Pass& pass, const Tile& tile) {
  if (pass.weights) {
    gather(pass, tile, pass.weights, tile.weights);
  } else {
    std::fill(std::fill_n(tile.weights, tile.count, 1.0), tile.weights + kTileRows, 0.0);
  }
  if (pass.labels) gather(pass, tile, pass.labels, tile.labels);
  switch (pass.link) {
    case Link::logistic:
      return logistic(pass, tile);
    case Link::softmax:
      return softmax(pass, tile);
    case Link::squared_hinge:
      return squared_hinge(pass, tile);
    case Link::smooth_hinge:
      return smooth_hinge(pass, tile);
    case Link::scale:
      for (Index i = 0; i < tile.count; i += kWidth) {
        (load(tile.weights + i) * load(tile.scores + i)).store_aligned(tile.scores + i);
      }
      break;
    case Link::softmax_product:
      softmax_product(pass, tile);
      break;
    case Link::only_sum:
      for (Index k = 0; k < pass.n_scores; ++k) {
        gather(pass, tile, pass.given + k * tile.n_rows, tile.scores + k * kTileRows);
      }
      break;
    case Link::only_score:
      for (Index k = 0; k < pass.n_scores; ++k) {
        std::copy_n(tile.scores + k * kTileRows, tile.count,
                    pass.written + k * tile.n_rows + tile.begin);
      }
  }
  return Doubles(0.0);
}

}  // namespace nearplane::NEARPLANE_ISA::loss
