#include "svm/smo.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace nearplane::svm {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

}  // namespace

template <class T>
Smo<T>::Smo(Context& context, const Points<T>& points, CacheMemory& memory)
    : context_(context),
      cache_(context, points, memory),
      batch_(points.batches_pay() ? kLargestBatch : 1) {}

template <class T>
void Smo<T>::attach(Variables& block) {
  block_ = &block;
  cache_.reset(block.rows());
  const Index padded = block.scores().size;
  for (Buffer<T>* buffer : {&residual_, &up_, &down_, &partner_diagonal_, &handicap_}) {
    if (buffer->size() != padded) *buffer = Buffer<T>(padded);
  }
  std::ranges::fill(partner_diagonal_, kInfinite);
  std::ranges::fill(handicap_, T{0});
  double largest = 0;
  for (Index i = 0; i < block.size(); ++i) {
    largest = std::max(largest, std::abs(block[i].diagonal));
    if (batch_ == 1) admit(i);
  }
  if (largest == 0) largest = 1;
  min_curvature_ = 1e-12 * std::clamp<double>(largest, 1e12 * std::numeric_limits<T>::min(), 1);
  coef_before_run_.resize(block.size());
  used_.assign(block.size(), false);
  rows_used_ = 0;
}

template <class T>
Index Smo<T>::run(double tol, Index max_steps) {
  // Scores that compete are near one another, so centring them saves their digits.
  const Extremes start = block_->extremes();
  load_scores(start.top / 2 + start.bottom / 2);
  tol = std::max(tol, 64 * std::numeric_limits<T>::epsilon() * start.gap());
  Extremes worst = kernels_.extremes(scores());
  require(std::isfinite(worst.gap()), kOverflowMessage);
  Index steps = 0;
  // The first step is owed to the gap in double, which rounding may have hidden.
  do {
    if (steps % 64 == 0) context_.poll();
    if (!is_admitted(worst.top_at) || !is_admitted(worst.bottom_at)) admit_violators(worst);
    worst = step(worst);
  } while (++steps < max_steps && worst.gap() > tol && std::isfinite(worst.gap()));
  update_residuals();
  return steps;
}

template <class T>
void Smo<T>::load_scores(double centre) {
  const Scores<double> exact = block_->scores();
  for (Index i = 0; i < exact.size; ++i) {
    residual_[i] = static_cast<T>(exact.residual[i] - centre);
    up_[i] = static_cast<T>(exact.up[i]);
    down_[i] = static_cast<T>(exact.down[i]);
  }
  for (Index i = 0; i < block_->size(); ++i) coef_before_run_[i] = (*block_)[i].coef;
}

template <class T>
void Smo<T>::admit(Index i) {
  partner_diagonal_[i] = static_cast<T>((*block_)[i].diagonal);
  handicap_[i] = -kInfinite;
}

template <class T>
void Smo<T>::admit_violators(const Extremes& worst) {
  std::vector<Index> chosen;
  const auto admit_chosen = [&] {
    for (const Index i : chosen) admit(i);
  };
  for (const Index i : {worst.top_at, worst.bottom_at}) {
    if (!is_admitted(i)) chosen.push_back(i);
    admit_chosen();
  }
  const auto rising = [&](Index i) { return handicap_[i] + (residual_[i] + up_[i]); };
  const auto falling = [&](Index i) { return handicap_[i] - (residual_[i] + down_[i]); };
  const Index size = block_->size();
  append_largest(size, (batch_ - std::ssize(chosen)) / 2, worst.bottom, rising, chosen);
  admit_chosen();
  append_largest(size, batch_ - std::ssize(chosen), -worst.top, falling, chosen);
  admit_chosen();
  cache_.compute(chosen);
}

template <class T>
Extremes Smo<T>::step(const Extremes& worst) {
  const Index i = worst.top_at;
  const Variable& raised = (*block_)[i];
  Index j = kernels_.best_partner(scores(), static_cast<T>(worst.top), cache_.row(i),
                                  static_cast<T>(raised.diagonal), partner_diagonal_.data(),
                                  static_cast<T>(min_curvature_));
  if (j < 0) j = worst.bottom_at;
  const Variable& lowered = (*block_)[j];
  // In a full cache, row j may push out row i, which must therefore be asked for again.
  const T* row_j = cache_.row(j);
  const T* row_i = cache_.row(i);

  const double curvature = (double{row_i[i]} - row_i[j]) + (double{row_j[j]} - row_j[i]);
  const double slope = worst.top - (residual_[j] + down_[j]);
  const double room_up = raised.ceiling() - raised.coef, room_down = lowered.coef - lowered.floor();
  const double size = std::min({slope / std::max(curvature, min_curvature_), room_up, room_down});
  // A coefficient that ends within rounding of a bound would pass for a free one.
  const double reach =
      size + 8 * kEpsilon * (size + std::abs(raised.coef) + std::abs(lowered.coef));
  move(i, room_up <= reach ? raised.ceiling() : raised.coef + size);
  move(j, room_down <= reach ? lowered.floor() : lowered.coef - size);
  return kernels_.take_step(scores(), static_cast<T>(size), row_i, row_j);
}

template <class T>
void Smo<T>::move(Index i, double coef) {
  block_->set_coef(i, coef);
  const Scores<double> exact = block_->scores();
  up_[i] = static_cast<T>(exact.up[i]);
  down_[i] = static_cast<T>(exact.down[i]);
  rows_used_ += !used_[i];
  used_[i] = true;
}

template <class T>
void Smo<T>::update_residuals() {
  const auto add_row = simd::kernels<ValueKernels<T>>().add_row;
  for (Index i = 0; i < block_->size(); ++i) {
    const double change = (*block_)[i].coef - coef_before_run_[i];
    if (change != 0) add_row(cache_.row(i), -change, block_->size(), block_->scores().residual);
  }
}

template class Smo<float>;
template class Smo<double>;

}  // namespace nearplane::svm
