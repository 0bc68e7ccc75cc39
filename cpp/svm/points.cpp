#include "svm/points.hpp"

#include <numeric>

#include "svm/dense_vectors.hpp"
#include "svm/sparse_vectors.hpp"

namespace nearplane::svm {
namespace {

std::span<const double> stored_values(Matrix<const double> rows, Index i) {
  return {rows.row(i), rows.row(i + 1)};
}

std::span<const double> stored_values(const Csr<double>& rows, Index i) {
  return {rows.values + rows.offsets[i], rows.values + rows.offsets[i + 1]};
}

}  // namespace

template <class T>
std::unique_ptr<Vectors<T>> make_vectors(Context& context, const Rows& rows, const Kernel& kernel) {
  if (const auto* sparse = std::get_if<Csr<double>>(&rows)) {
    return std::make_unique<SparseVectors<T>>(*sparse, kernel);
  }
  return std::make_unique<DenseVectors<T>>(context, std::get<Matrix<const double>>(rows), kernel);
}

template std::unique_ptr<Vectors<float>> make_vectors(Context&, const Rows&, const Kernel&);
template std::unique_ptr<Vectors<double>> make_vectors(Context&, const Rows&, const Kernel&);

std::vector<double> kernel_diagonal(const Rows& rows, const Kernel& kernel) {
  const Index size = count_rows(rows);
  std::vector<double> diagonal(round_up(size, kPadding), 1.0);
  if (kernel.kind == KernelKind::precomputed) {
    for (Index i = 0; i < size; ++i) diagonal[i] = std::get<Matrix<const double>>(rows)(i, i);
  } else if (kernel.kind != KernelKind::rbf) {
    for (Index i = 0; i < size; ++i) {
      const auto x = std::visit([&](const auto& view) { return stored_values(view, i); }, rows);
      diagonal[i] = std::transform_reduce(x.begin(), x.end(), x.begin(), 0.0);
    }
    const std::vector<double> zeros(diagonal.size());
    simd::kernels<ValueKernels<double>>().apply(kernel, kernel.gamma, kernel.coef0, zeros.data(),
                                                diagonal.data(), size);
  }
  diagonal.resize(size);
  return diagonal;
}

std::vector<Index> consecutive(Index size) {
  std::vector<Index> ids(size);
  std::iota(ids.begin(), ids.end(), Index{0});
  return ids;
}

}  // namespace nearplane::svm
