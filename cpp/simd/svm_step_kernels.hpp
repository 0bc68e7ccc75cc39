// The two passes over the variables that make one SMO step.
#pragma once

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane::svm {

// Raising coefficient i lowers the objective at the rate residual[i] + up[i], and lowering it
// raises the objective at the rate residual[i] + down[i]. An offset is infinite where a bound
// forbids the move, and in the padding that makes `size` a multiple of any vector.
template <class T>
struct Scores {
  T* residual;
  const T* up;
  const T* down;
  Index size;
};

// The pair that most violates the optimality conditions. The last of equals is taken.
struct Extremes {
  double top;     // The largest up score,
  double bottom;  // and the smallest down score.
  Index top_at;
  Index bottom_at;

  double gap() const { return top - bottom; }
};

// Positions are counted in T, so `size` must be below 2^24 for float.
template <class T>
struct StepKernels {
  Extremes (*extremes)(Scores<T> scores);
  // residual -= step * (raised - lowered), and then the same.
  Extremes (*take_step)(Scores<T> scores, T step, const T* raised, const T* lowered);
  // The variable to lower with the largest second-order gain, or -1 if none gains. The one to
  // raise has the score `top`, the kernel values `row` and the diagonal element `own`.
  Index (*best_partner)(Scores<T> scores, T top, const T* row, T own, const T* diagonal,
                        T min_curvature);
};

}  // namespace nearplane::svm
