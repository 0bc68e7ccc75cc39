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

struct L1Options {
  double least_gain;  // Stop at a sweep that gains this share of the average.
  Index max_sweeps;
};

struct L1Summary {
  double decrease;
  bool converged;
};

// Minimises over the flat positions of `coef` that `order` lists, in place.
L1Summary descend_l1(Context& context, const QuadraticModel& model, std::span<const Index> order,
                     const L1Options& options, Matrix<double> coef);

// The same for a model whose Hessian is given, with `gradient` kept up to date.
L1Summary descend_quadratic(Context& context, Matrix<const double> hessian,
                            std::span<double> gradient, std::span<const double> l1,
                            std::span<const Index> order, const L1Options& options,
                            std::span<double> coef);

}  // namespace nearplane
