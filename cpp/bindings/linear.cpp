#include "bindings/areas.hpp"
#include "bindings/call.hpp"
#include "bindings/convert.hpp"
#include "linear/gram.hpp"
#include "linear/residuals.hpp"
#include "linear/scores.hpp"
#include "simd/cgls_kernels.hpp"

namespace nearplane::bindings {
namespace {

DenseView as_dense_view(const py::array& array) {
  const bool known =
      py::isinstance<py::array_t<double>>(array) || py::isinstance<py::array_t<float>>(array);
  if (!known || array.ndim() != 2) throw_invalid("X", "is not a matrix of float32 or float64");
  const Index bytes = array.itemsize(), rows = array.shape()[0], cols = array.shape()[1];
  // The stride along an axis of length one means nothing.
  const Index row_stride = rows > 1 ? array.strides()[0] : cols * bytes;
  const Index col_stride = cols > 1 ? array.strides()[1] : bytes;
  const auto address = reinterpret_cast<std::intptr_t>(array.data());
  if ((address | row_stride | col_stride) & (bytes - 1)) throw_invalid("X", "is not aligned");
  const auto* data = static_cast<const char*>(array.data());
  return {data, bytes, rows, cols, row_stride / bytes, col_stride / bytes};
}

// Calls `visit` with a DenseView or a Csr.
template <class Visit>
py::object with_any_layout(py::handle X, const Visit& visit) {
  if (py::isinstance<py::array>(X)) {
    return visit(as_dense_view(py::reinterpret_borrow<py::array>(X)));
  }
  return with_float_type(X.attr("values"), [&]<class T>(T) { return visit(as_csr<T>(X, "X")); });
}

LinearModel as_model(py::handle coef, py::handle intercept, Index width) {
  const auto matrix = as_matrix<const double>(coef, "coef_", kAnySize, width);
  if (matrix.size() == 0) throw_invalid("coef_", "is empty");
  return {matrix, as_span<const double>(intercept, "intercept_", matrix.rows).data()};
}

Matrix<const double> as_targets(py::handle targets, Index rows) {
  return targets.is_none() ? Matrix<const double>{}
                           : as_matrix<const double>(targets, "targets", rows);
}

py::object bind_scores(py::handle X, py::handle coef, py::handle intercept, int threads) {
  return with_any_layout(X, [&](const auto& rows) -> py::object {
    const LinearModel model = as_model(coef, intercept, rows.cols);
    const auto scores = new_matrix<double>(rows.rows, model.coef.rows);
    const bool finite = without_gil(threads, [&](Context& context) {
      return linear_scores(context, rows, model, scores.view);
    });
    return py::make_tuple(scores.array, finite);
  });
}

py::object bind_best_classes(py::handle X, py::handle coef, py::handle intercept, int threads) {
  return with_any_layout(X, [&](const auto& rows) -> py::object {
    const LinearModel model = as_model(coef, intercept, rows.cols);
    const auto classes = new_vector<Index>(rows.rows);
    const bool finite = without_gil(threads, [&](Context& context) {
      return best_classes(context, rows, model, classes.view);
    });
    return py::make_tuple(classes.array, finite);
  });
}

py::object bind_gram(py::handle X, py::handle targets, py::handle weights, py::handle subset,
                     py::handle shift, int threads) {
  return with_any_layout(X, [&](const auto& rows) -> py::object {
    GramOptions options;
    options.targets = as_targets(targets, rows.rows);
    options.weights = as_optional_span<const double>(weights, "weights", rows.rows);
    options.shift = as_span<const double>(shift, "shift", rows.cols + options.targets.cols);
    if (!subset.is_none()) options.subset = as_indices<Index>(subset, "subset", rows.rows);
    const auto chosen = !subset.is_none() && options.subset.empty() ? rows.slice(0, 0) : rows;
    const auto products = new_matrix<double>(rows.cols + 1 + options.targets.cols, rows.cols + 1);
    const auto squares = new_vector<double>(options.targets.cols);
    without_gil(threads, [&](Context& context) {
      gram(context, chosen, options, {products.view, squares.view});
    });
    return py::make_tuple(products.array, squares.array);
  });
}

py::object bind_residual_products(py::handle X, py::handle targets, py::handle weights,
                                  py::handle high, py::handle low, py::handle shift, int threads) {
  return with_any_layout(X, [&](const auto& rows) -> py::object {
    ResidualProblem problem;
    problem.targets = as_targets(targets, rows.rows);
    problem.weights = as_optional_span<const double>(weights, "weights", rows.rows);
    problem.high = as_matrix<const double>(high, "high", kAnySize, rows.cols + 1);
    problem.low = as_matrix<const double>(low, "low", problem.high.rows, rows.cols + 1);
    const auto shifts = as_span<const double>(shift, "shift", rows.cols);
    const auto products = new_matrix<double>(problem.high.rows, rows.cols + 2);
    without_gil(threads, [&](Context& context) {
      residual_products(context, rows, problem, shifts, products.view);
    });
    return products.array;
  });
}

py::tuple bind_cgls(py::handle X, py::handle problem, py::handle coef, double tol, Index max_iter,
                    int threads) {
  const auto rows = as_csr<double>(X, "X");
  const auto vector = [&](const char* name, Index size) {
    return as_span<const double>(problem.attr(name), name, size);
  };
  const auto start = as_matrix<double>(coef, "coef", kAnySize, rows.cols);
  const CglsProblem view{
      as_matrix<const double>(problem.attr("targets"), "targets", start.rows, rows.rows),
      vector("weights", rows.rows),
      vector("mean", rows.cols),
      vector("norms", rows.cols),
      vector("scaling", rows.cols),
      problem.attr("alpha").cast<double>()};
  const auto n_iter = new_vector<Index>(start.rows);
  const auto converged = new_vector<bool>(start.rows);
  without_gil(threads, [&](Context& context) {
    simd::kernels<CglsKernels>().solve(context, SlicedMatrix(context, rows), view, {tol, max_iter},
                                       {start, n_iter.view, converged.view});
  });
  return py::make_tuple(n_iter.array, converged.array);
}

}  // namespace

void register_linear(py::module_ module) {
  module.def("scores", bind_scores, "X"_a, "coef"_a, "intercept"_a, "threads"_a);
  module.def("best_classes", bind_best_classes, "X"_a, "coef"_a, "intercept"_a, "threads"_a);
  module.def("gram", bind_gram, "X"_a, "targets"_a, "weights"_a, "subset"_a, "shift"_a,
             "threads"_a);
  module.def("residual_products", bind_residual_products, "X"_a, "targets"_a, "weights"_a, "high"_a,
             "low"_a, "shift"_a, "threads"_a);
  module.def("cgls", bind_cgls, "X"_a, "problem"_a, "coef"_a, "tol"_a, "max_iter"_a, "threads"_a);
}

}  // namespace nearplane::bindings
