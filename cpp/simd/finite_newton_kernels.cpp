#include "simd/finite_newton_kernels.hpp"

#include <cmath>

#include "simd/dense_reader.hpp"
#include "simd/sparse_rows.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

Derivatives derivatives(const HingeLine& line, double length) {
  Doubles slope(0.0), curvature(0.0);
  for (Index i = 0; i < line.size; i += kDoubles) {
    const Doubles move = load(line.moves + i), slack = load(line.slacks + i) - length * move;
    const Doubles pull = xsimd::select(slack > 0.0, load(line.costs + i) * move, Doubles(0.0));
    slope -= pull * slack;
    curvature += pull * move;
  }
  return {2 * xsimd::reduce_add(slope), 2 * xsimd::reduce_add(curvature)};
}

// Takes the rows above out of row j. Whole vectors spill left of the diagonal, where nothing reads.
void eliminate(const Matrix<double> R, Index j) {
  const Index first = j / kDoubles * kDoubles;
  in_chunks<8>((R.cols - first) / kDoubles, [=]<Index kVectors>(Index offset) {
    const Index column = first + offset * kDoubles;
    Doubles sums[kVectors];
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) sums[v] = load(&R(j, column + v * kDoubles));
    for (Index k = 0; k < j; ++k) {
      const Doubles factor(-R(k, j));
#pragma GCC unroll 8
      for (Index v = 0; v < kVectors; ++v) {
        sums[v] = xsimd::fma(factor, load(&R(k, column + v * kDoubles)), sums[v]);
      }
    }
#pragma GCC unroll 8
    for (Index v = 0; v < kVectors; ++v) sums[v].store_unaligned(&R(j, column + v * kDoubles));
  });
}

bool solve(const Matrix<double> R, double* b) {
  const Index size = R.rows;
  for (Index j = 0; j < size; ++j) {
    eliminate(R, j);
    if (!(R(j, j) > 0)) return false;
    const double inverse = 1 / std::sqrt(R(j, j)), solved = b[j] *= inverse;
    double* row = R.row(j);
    for (Index i = j; i < size; ++i) row[i] *= inverse;
    for (Index i = j + 1; i < size; ++i) b[i] -= solved * row[i];
  }
  for (Index j = size - 1; j >= 0; --j) {
    const double solved = b[j] /= R(j, j);
    for (Index i = 0; i < j; ++i) b[i] -= solved * R(i, j);
  }
  return true;
}

constexpr FiniteNewtonKernels kFiniteNewtonKernels{.derivatives = derivatives, .solve = solve};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kFiniteNewtonKernels)
