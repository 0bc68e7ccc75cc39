// Exact brute-force search of sparse rows, under the cosine, Euclidean or Manhattan metric.
#pragma once

#include "core/context.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/scan/answers.hpp"
#include "neighbors/scan/rows.hpp"

namespace nearplane::neighbors {

template <class T>
struct SparseIndex {
  AnyMetric metric;
  Csr<T> rows;
  RowList list;  // In increasing order.
};

template <class T>
void search(Context& context, const SparseIndex<T>& index, const Csr<double>& queries,
            Answers& answers);

}  // namespace nearplane::neighbors
