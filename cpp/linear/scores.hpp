// Prediction for every linear model: X W' + b, always summed in float64.
#pragma once

#include <span>

#include "core/context.hpp"
#include "simd/score_kernels.hpp"

namespace nearplane {

// `Rows` is a DenseView or a Csr. Both functions return whether every score was finite. A NaN or
// an infinity in X always spoils its row's scores, so this checks X too, at no cost.

template <class Rows>
bool linear_scores(Context& context, const Rows& X, const LinearModel& model,
                   Matrix<double> scores);

// The first output with the highest score; with one output, whether its score is positive.
template <class Rows>
bool best_classes(Context& context, const Rows& X, const LinearModel& model,
                  std::span<Index> classes);

}  // namespace nearplane
