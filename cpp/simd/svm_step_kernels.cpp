#include "simd/svm_step_kernels.hpp"

#include <limits>

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using svm::Extremes;
using svm::Scores;

template <class T>
[[gnu::always_inline]] inline Batch<T> first_positions() {
  static constexpr T kPositions[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kPositions);
}

// The largest of a stream of vectors, and its last position.
template <class T>
class Largest {
 public:
  [[gnu::always_inline]] void offer(Batch<T> values, Batch<T> positions) {
    at_ = xsimd::select(values >= best_, positions, at_);
    best_ = xsimd::max(best_, values);
  }
  [[gnu::always_inline]] T value() const { return xsimd::reduce_max(best_); }
  [[gnu::always_inline]] Index position(T value) const {
    return static_cast<Index>(xsimd::reduce_max(xsimd::select(best_ == value, at_, Batch<T>(0))));
  }

 private:
  Batch<T> best_{-std::numeric_limits<T>::infinity()};
  Batch<T> at_{T{0}};
};

template <class T, class Residual>
[[gnu::always_inline]] inline Extremes scan(Scores<T> scores, Residual residual) {
  Largest<T> top, negated_bottom;
  Batch<T> positions = first_positions<T>();
  for (Index i = 0; i < scores.size; i += kLanes<T>, positions += T{kLanes<T>}) {
    const Batch<T> r = residual(i);
    top.offer(r + load(scores.up + i), positions);
    negated_bottom.offer(-r - load(scores.down + i), positions);
  }
  const T high = top.value(), low = negated_bottom.value();
  return {high, -low, top.position(high), negated_bottom.position(low)};
}

template <class T>
Extremes extremes(Scores<T> scores) {
  return scan(scores, [=](Index i) { return load(scores.residual + i); });
}

template <class T>
Extremes take_step(Scores<T> scores, T step, const T* raised, const T* lowered) {
  return scan(scores, [=](Index i) {
    const auto change = load(lowered + i) - load(raised + i);
    const auto r = xsimd::fma(change, Batch<T>(step), load(scores.residual + i));
    r.store_unaligned(scores.residual + i);
    return r;
  });
}

template <class T>
Index best_partner(Scores<T> scores, T top, const T* row, T own, const T* diagonal,
                   T min_curvature) {
  Largest<T> gain;
  Batch<T> positions = first_positions<T>();
  for (Index i = 0; i < scores.size; i += kLanes<T>, positions += T{kLanes<T>}) {
    const auto score = load(scores.residual + i) + load(scores.down + i);
    const auto slope = xsimd::max(top - score, Batch<T>(0));
    const auto curvature = xsimd::fma(load(row + i), Batch<T>(-2), load(diagonal + i) + own);
    gain.offer(slope * slope / xsimd::max(curvature, Batch<T>(min_curvature)), positions);
  }
  const T best = gain.value();
  return best > 0 ? gain.position(best) : -1;
}

template <class T>
constexpr svm::StepKernels<T> kStepKernels{
    .extremes = extremes<T>, .take_step = take_step<T>, .best_partner = best_partner<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kStepKernels<float>)
NEARPLANE_EXPORT_KERNELS(kStepKernels<double>)
