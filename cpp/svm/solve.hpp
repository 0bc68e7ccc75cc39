// Many dual problems on the same rows: pairs of classes, folds, values of C.
#pragma once

#include <span>

#include "svm/dual.hpp"

namespace nearplane::svm {

// The problems, end to end. Problem p has the entries from offsets[p] to offsets[p + 1].
struct Duals {
  Ids offsets;
  Ids rows;
  std::span<const double> target;
  std::span<const double> lower;
  std::span<const double> upper;
  std::span<const double> start;
  double epsilon;
  std::span<const Index> max_iter;

  Index count() const { return std::ssize(offsets) - 1; }
  Index size(Index p) const { return offsets[p + 1] - offsets[p]; }
};

// One row for each scale. The first two have a column for each entry, the rest for each problem.
struct Solutions {
  Matrix<double> coef;
  Matrix<double> fitted;
  Matrix<double> intercept;
  Matrix<double> gap;
  Matrix<Index> n_iter;
};

// Solves every problem with its bounds multiplied by each of the increasing `scales`.
void solve(Context& context, const Rows& X, const Kernel& kernel, const Duals& duals,
           std::span<const double> scales, const SolverOptions& options, const Solutions& out);

}  // namespace nearplane::svm
