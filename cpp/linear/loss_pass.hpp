// Runs the fused pass of simd/loss_kernels.hpp over a whole matrix, on many threads.
#pragma once

#include <span>

#include "core/context.hpp"
#include "simd/loss_kernels.hpp"

namespace nearplane {

// Covers `count` rows and returns their loss. `coef` and `sums` have a row for each feature, then
// one for the intercept, and a column for each score; the one that the link does not use is empty.
// `shift` is subtracted from dense rows only.
template <class Rows>
double run_pass(Context& context, const Rows& X, std::span<const double> shift, const Pass& pass,
                Index count, Matrix<const double> coef, Matrix<double> sums);

}  // namespace nearplane
