// Sequential minimal optimisation of a block of variables, with the second-order choice of pairs
// of Fan, Chen and Lin (JMLR 6, 2005).
#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "svm/row_cache.hpp"
#include "svm/variables.hpp"

namespace nearplane::svm {

// The steps work on a copy of the scores in T. The variables' own residuals are brought up to
// date in double at the end of each run, so the steps' rounding errors do not pile up.
//
// With many features, one row of the kernel matrix costs nearly as much as a dozen. Variables
// are then admitted in batches, the worst violators first, and partners come from those admitted.
template <class T>
class Smo {
 public:
  Smo(Context& context, const Points<T>& points, CacheMemory& memory);

  // Turns to a new block, which must stay in place during the runs.
  void attach(Variables& block);
  bool is_attached_to(const Variables& block) const { return block_ == &block; }
  void detach() { block_ = nullptr; }

  // Steps until the gap is at most `tol` or `max_steps` are taken. Returns the steps taken.
  Index run(double tol, Index max_steps);

  // The number of variables whose rows have been needed.
  Index rows_used() const { return rows_used_; }

 private:
  static constexpr T kInfinite = std::numeric_limits<T>::infinity();

  Scores<T> scores() { return {residual_.data(), up_.data(), down_.data(), residual_.size()}; }
  bool is_admitted(Index i) const { return handicap_[i] != 0; }
  void load_scores(double centre);
  void admit(Index i);
  void admit_violators(const Extremes& worst);
  Extremes step(const Extremes& worst);
  void move(Index i, double coef);
  void update_residuals();

  Context& context_;
  const StepKernels<T>& kernels_ = simd::kernels<StepKernels<T>>();
  RowCache<T> cache_;
  Index batch_;
  Variables* block_ = nullptr;
  Buffer<T> residual_, up_, down_;
  // Infinite until a variable is admitted, which makes its gain as a partner zero.
  Buffer<T> partner_diagonal_;
  // Zero until then, and minus infinity afterwards, which keeps it out of later batches.
  Buffer<T> handicap_;
  // A step divides by K_ii + K_jj - 2 K_ij, which is zero for duplicate rows.
  double min_curvature_ = 0;
  std::vector<double> coef_before_run_;
  std::vector<bool> used_;
  Index rows_used_ = 0;
};

}  // namespace nearplane::svm
