// The pass behind iterative refinement of a least-squares solution.
#pragma once

#include <span>

#include "core/context.hpp"
#include "simd/residual_kernels.hpp"

namespace nearplane {

// With the residuals r = targets - X coef - intercept, fills each output's row of `products` with
// the weighted products of r with [X - shift, 1, r]. Only the results are rounded to doubles.
// `Rows` is a DenseView or a Csr.
template <class Rows>
void residual_products(Context& context, const Rows& X, const ResidualProblem& problem,
                       std::span<const double> shift, Matrix<double> products);

}  // namespace nearplane
