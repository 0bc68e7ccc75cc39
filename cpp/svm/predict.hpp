// Decision values and votes.
#pragma once

#include <cstdint>
#include <span>

#include "svm/points.hpp"

namespace nearplane::svm {

// A fitted model, in scikit-learn's layout. With k classes `coef` has k - 1 rows, and the support
// vectors are grouped by class. Row r of a vector of class c belongs to its pair with the r-th of
// the other classes. A regressor is laid out like two classes.
struct Machine {
  Rows vectors;  // Unused for a precomputed kernel.
  Kernel kernel;
  Matrix<const double> coef;
  std::span<const std::int32_t> group_sizes;
  std::span<const double> intercept;  // One for each pair: (0, 1), (0, 2), ..., (1, 2), ...
};

// out(q, pair). For a precomputed kernel, `queries` holds their values with the support vectors.
// With `signs_only`, a value is only as accurate as its sign requires.
void decide(Context& context, const Machine& machine, const Rows& queries, bool signs_only,
            Matrix<double> out);

// out(q, class) = its votes, plus its summed decision values squeezed into (-1/3, 1/3).
void tally(Context& context, Matrix<const double> decisions, Matrix<double> out);

}  // namespace nearplane::svm
