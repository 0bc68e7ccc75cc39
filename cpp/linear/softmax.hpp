// Passes over matrices that have one column for each class. Both are defined in the contract.
#pragma once

#include "core/context.hpp"

namespace nearplane {

void probabilities(Context& context, Matrix<const double> scores, bool logarithm,
                   Matrix<double> result);

void precondition(Context& context, Matrix<const double> residual, Matrix<const double> means,
                  Matrix<const double> inverse, Matrix<double> result);

}  // namespace nearplane
