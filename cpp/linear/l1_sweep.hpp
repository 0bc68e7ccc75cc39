// Coordinate descent on a quadratic model of the loss plus an elastic-net penalty (Friedman,
// Hastie and Tibshirani, Journal of Statistical Software 33, 2010).
#pragma once

#include <span>

#include "core/context.hpp"

namespace nearplane {

// The fields of QuadraticModel in _backend/contract/loss.py.
struct QuadraticModel {
  Csr<double> columns;
  std::span<const double> weights;
  Matrix<const double> probabilities;  // Empty unless the loss is softmax.
  Matrix<const double> gradient;
  std::span<const double> l1, l2;
};

// Minimises over each coordinate of `order` in turn and returns the decrease of the model.
// `scores` holds the design times (coef - start) for each class, then their mean under softmax.
double sweep_l1(Context& context, const QuadraticModel& model, std::span<const Index> order,
                Matrix<double> coef, Matrix<double> scores);

}  // namespace nearplane
