// Dual coordinate ascent for L2-penalised logistic and softmax losses on sparse rows (after
// Shalev-Shwartz and Zhang, Mathematical Programming 155, 2016). With many more columns than a
// row holds, an epoch costs less than the vector arithmetic of one conjugate-gradient step.
// The intercept is handled as in dual_descent.hpp.
#pragma once

#include "linear/dual_descent.hpp"

namespace nearplane {

struct LogisticProblem {
  std::span<const std::int32_t> labels;
  std::span<const double> costs, squared_norms;
  double intercept_step;
};

// `coef` has a row for each feature and then the intercept, and a column for each score.
template <class T>
DualSummary ascend_logistic(Context& context, const Csr<T>& X, const LogisticProblem& problem,
                            const DualOptions& options, Matrix<double> coef);

}  // namespace nearplane
