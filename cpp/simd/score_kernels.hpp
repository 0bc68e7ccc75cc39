// The products of a block of rows with the rows of a coefficient matrix.
#pragma once

#include "linear/dense_view.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// Blocks of scores, and copies of rows, are padded to the widest vector.
inline constexpr Index kScorePadding = 8;

// An odd number of cache lines, so that a column of the copy does not fall in one cache set.
constexpr Index scratch_stride(Index cols) { return round_up(cols, kScorePadding) | kScorePadding; }

struct LinearModel {
  Matrix<const double> coef;
  const double* intercept;
};

struct ScoreKernels {
  // Fills `scores`, which has a row for each output and a column for each row of `block`.
  // A block whose rows are not contiguous is first copied to `scratch`, while `next` is fetched.
  // A score's bits depend on neither the layout nor the other rows.
  void (*score_block)(const DenseView& block, const DenseView& next, const LinearModel& model,
                      double* scratch, Matrix<double> scores);
  // The same for contiguous columns, with kScorePadding rows of scratch as long as those of scores.
  void (*score_columns)(const DenseView& block, const LinearModel& model, double* scratch,
                        Matrix<double> scores);
};

template <class T>
struct SparseScoreKernels {
  // The same for sparse rows. `by_feature`, unless it is empty, is the transpose of the
  // coefficients, aligned and padded. It is quicker for several outputs, and gives the same bits.
  void (*score_block)(const Csr<T>& block, const LinearModel& model,
                      Matrix<const double> by_feature, Matrix<double> scores);
};

}  // namespace nearplane
