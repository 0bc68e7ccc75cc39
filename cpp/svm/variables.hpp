// The dual problem that classification and regression share:
//
//   minimise  1/2 coef' K coef - target' coef + epsilon sum |coef|
//   subject to  sum coef = 0,  lower <= coef <= upper,  where lower <= 0 <= upper.
//
// A classifier has the targets +1 and -1, epsilon = 0, and one bound of each pair at zero.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "simd/svm_step_kernels.hpp"
#include "svm/points.hpp"

namespace nearplane::svm {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline constexpr const char* kOverflowMessage =
    "The dual coefficients or intercepts are not finite: the kernel's values overflow. Scale the "
    "features, or lower gamma, degree or C.";

struct Variable {
  double coef;
  double lower;
  double upper;
  double diagonal;

  // Where a move must stop: at a bound, or at zero, where the slope of |coef| changes.
  double ceiling() const { return coef < 0 ? 0 : upper; }
  double floor() const { return coef > 0 ? 0 : lower; }
  bool is_free() const { return coef != 0 && lower < coef && coef < upper; }
};

// Some of a problem's variables, with the others held fixed.
class Variables {
 public:
  Variables(std::vector<Index> rows, double epsilon);

  Index size() const { return std::ssize(rows_); }
  Index n_free() const { return n_free_; }
  Ids rows() const { return rows_; }
  const Variable& operator[](Index i) const { return variables_[i]; }
  void set(Index i, const Variable& variable);
  void set_coef(Index i, double coef);

  // target - K coef.
  double& residual(Index i) { return residual_[i]; }
  double up_score(Index i) const { return residual_[i] + up_[i]; }
  double down_score(Index i) const { return residual_[i] + down_[i]; }
  // Padded to a multiple of kPadding.
  Scores<double> scores() {
    return {residual_.data(), up_.data(), down_.data(), std::ssize(residual_)};
  }
  Extremes extremes() { return simd::kernels<StepKernels<double>>().extremes(scores()); }

  Variables subset(Ids chosen) const;
  std::vector<Index> rows_of(Ids chosen) const;

 private:
  std::vector<Index> rows_;
  double epsilon_;
  std::vector<Variable> variables_;
  std::vector<double> residual_, up_, down_;
  Index n_free_ = 0;
};

// Appends the at most `count` positions below `size` that have the largest scores above `floor`.
template <class Score>
void append_largest(Index size, Index count, double floor, const Score& score,
                    std::vector<Index>& out) {
  if (count <= 0) return;
  std::vector<std::pair<double, Index>> best;
  best.reserve(2 * count);
  const auto trim = [&] {
    std::nth_element(best.begin(), best.begin() + count - 1, best.end(), std::greater{});
    best.resize(count);
    return best.back().first;
  };
  for (Index i = 0; i < size; ++i) {
    if (const double value = score(i); value > floor) [[unlikely]] {
      best.emplace_back(value, i);
      if (std::ssize(best) == 2 * count) floor = trim();
    }
  }
  if (std::ssize(best) > count) trim();
  for (const auto& entry : best) out.push_back(entry.second);
}

inline void sort_distinct(std::vector<Index>& ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

}  // namespace nearplane::svm
