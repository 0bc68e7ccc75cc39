// Class probabilities from those of pairs: the second method of Wu, Lin and Weng (JMLR 5, 2004).
#pragma once

#include "core/context.hpp"
#include "core/matrix.hpp"

namespace nearplane::svm {

// wins(q, pair) is the probability of the pair's first class, strictly between 0 and 1. Each row
// of `out` is proportional to the class probabilities that fit them best.
void couple(Context& context, Matrix<const double> wins, Matrix<double> out);

}  // namespace nearplane::svm
