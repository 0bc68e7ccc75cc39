// Residuals of a least-squares fit and their products with the columns, in extended precision.
#pragma once

#include <span>

#include "linear/dense_view.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

struct ResidualProblem {
  Matrix<const double> targets;     // Outputs beyond its columns have the target zero.
  std::span<const double> weights;  // Empty: all ones.
  // For each output, the coefficients and then the intercept, as the sum of two matrices.
  Matrix<const double> high;
  Matrix<const double> low;
};

// An extended sum kept in as many parts as the widest vector has lanes. Align it to 64 bytes.
struct LaneSums {
  static constexpr Index kLanes = 8;
  double high[kLanes];
  double low[kLanes];
};

struct ResidualTask {
  static constexpr Index kBlockRows = 32;

  Index begin;
  Index end;
  Index first_output;
  Index n_outputs;
  // For each output: the products with the features, the sum, and the sum of squares. For sparse
  // rows each output has a lane instead, so a row of this serves kLanes of them.
  Matrix<LaneSums> sums;
  Matrix<const LaneSums> coef;  // For sparse rows: the outputs' coefficients, laid out as `sums`.
  double* scratch;              // For dense rows: kBlockRows for each feature.
};

template <class Rows>
struct ResidualKernels {
  void (*add_rows)(const Rows& X, const ResidualProblem& problem, const ResidualTask& task);
};

}  // namespace nearplane
