#include "simd/missing_value_kernels.hpp"

#include <algorithm>
#include <limits>

#include "core/buffer.hpp"
#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using Doubles = Batch<double>;
constexpr Index kWidth = kLanes<double>, kRowsAtOnce = 4;

// Each lane holds one query, so that every sum is added in column order.
void scaled_squares(Matrix<const double> queries, Matrix<const double> rows, Matrix<double> sums) {
  const Doubles infinity(std::numeric_limits<double>::infinity());
  const auto zero = Doubles(0).data, one = Doubles(1).data;
  Buffer<double> panel(rows.cols * kWidth, 0);
  for (Index query = 0; query < queries.rows; query += kWidth) {
    const Index lanes = std::min(kWidth, queries.rows - query);
    for (Index lane = 0; lane < lanes; ++lane) {
      for (Index j = 0; j < rows.cols; ++j) panel[j * kWidth + lane] = queries(query + lane, j);
    }
    for (Index first = 0; first < rows.rows; first += kRowsAtOnce) {
      const double* group[kRowsAtOnce];
      Doubles totals[kRowsAtOnce], shared[kRowsAtOnce];
      for (Index r = 0; r < kRowsAtOnce; ++r) {
        group[r] = rows.row(std::min(first + r, rows.rows - 1));
        totals[r] = shared[r] = 0.0;
      }
      for (Index j = 0; j < rows.cols; ++j) {
#pragma GCC unroll 4
        for (Index r = 0; r < kRowsAtOnce; ++r) {
          const Doubles difference = load(&panel[j * kWidth]) - group[r][j];
          // The compiler's own vector operators take a third fewer instructions than xsimd's.
          const auto is_shared = difference.data == difference.data;
          totals[r] += Doubles(is_shared ? (difference * difference).data : zero);
          shared[r] += Doubles(is_shared ? one : zero);
        }
      }
      for (Index r = 0; r < std::min(kRowsAtOnce, rows.rows - first); ++r) {
        alignas(64) double scaled[kWidth];
        const Doubles factor = static_cast<double>(rows.cols) / shared[r];
        xsimd::select(shared[r] > 0.0, totals[r] * factor, infinity).store_aligned(scaled);
        for (Index lane = 0; lane < lanes; ++lane) sums(query + lane, first + r) = scaled[lane];
      }
    }
  }
}

constexpr MissingValueKernels kMissingValueKernels{.scaled_squares = scaled_squares};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kMissingValueKernels)
