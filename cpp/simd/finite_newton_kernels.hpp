// The inner loops of linear/finite_newton.hpp.
#pragma once

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// A multiple of any instruction set's lanes. Arrays for these kernels are padded to it with zeros.
inline constexpr Index kNewtonPadding = 8;

// Each row's slack at `length` along a step is slacks - length * moves.
struct HingeLine {
  const double *costs, *slacks, *moves;
  Index size;
};

struct Derivatives {
  double slope, curvature;
};

struct FiniteNewtonKernels {
  // Of the sum of cost * max(slack, 0)^2.
  Derivatives (*derivatives)(const HingeLine& line, double length);
  // Solves A x = b, with x in place of b and a Cholesky factor in place of A's upper triangle.
  // Returns false if A is not positive definite.
  bool (*solve)(Matrix<double> A, double* b);
};

}  // namespace nearplane
