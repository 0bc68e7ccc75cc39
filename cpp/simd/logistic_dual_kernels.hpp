// One row's step of dual coordinate ascent for the logistic loss. See linear/logistic_dual.hpp.
#pragma once

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// Rows of `width` values, one for each score and then padding; a lone score has no padding.
struct LogisticDual {
  Index n_scores, width;
  double* coef;        // A row for each feature.
  double* intercepts;  // Minus infinity in the padding.
  double* balance;     // The sum of cost * (label - belief), which a free intercept makes zero.
  double intercept_step;
  double* scratch;  // Two rows.
};

// Per unit of cost, as they were before the step.
struct RowOutcome {
  double gap, loss;
};

template <class T>
struct LogisticDualKernels {
  Index lanes;
  // `beliefs` are the row's dual variables: probabilities, of the wrong class if there is one
  // score. An infinite `squared_norm` only measures.
  RowOutcome (*visit)(const LogisticDual& dual, SparseRow<T> row, Index label, double cost,
                      double squared_norm, double* beliefs);
};

}  // namespace nearplane
