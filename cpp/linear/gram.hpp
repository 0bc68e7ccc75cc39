// The weighted products of the columns of Z = [X - shift, 1, targets - shift], in one pass.
#pragma once

#include <span>

#include "core/context.hpp"
#include "linear/dense_view.hpp"

namespace nearplane {

struct GramOptions {
  Matrix<const double> targets;     // May have no columns.
  std::span<const double> weights;  // Not negative; one for each row of X. Empty: all ones.
  std::span<const Index> subset;    // The rows to sum. Empty: all.
  std::span<const double> shift;    // Features, then targets. Sparse features are not shifted.
};

struct GramSums {
  Matrix<double> products;  // Each column of Z with each column of [X - shift, 1].
  std::span<double> target_squares;
};

void gram(Context& context, const DenseView& X, const GramOptions& options, const GramSums& sums);

// The columns of each row must be sorted and distinct.
template <class T>
void gram(Context& context, const Csr<T>& X, const GramOptions& options, const GramSums& sums);

}  // namespace nearplane
