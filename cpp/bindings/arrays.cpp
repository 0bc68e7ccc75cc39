#include "bindings/areas.hpp"
#include "bindings/call.hpp"
#include "bindings/convert.hpp"
#include "core/finite.hpp"
#include "core/layout.hpp"

namespace nearplane::bindings {
namespace {

bool bind_all_finite(py::handle values, int threads) {
  return with_float_type(values, [&]<class T>(T) {
    const auto view = as_span<const T>(values, "values");
    return without_gil(threads, [&](Context& context) { return all_finite(context, view); });
  });
}

py::array bind_copy_to_rows(const py::array& X, int threads) {
  return with_float_type(X, [&]<class T>(T) {
    require(py::isinstance<py::array_t<T>>(X) && X.ndim() == 2, "X is not a matrix of floats.");
    const auto* source = static_cast<const std::byte*>(X.data());
    const Index row_stride = X.strides(0), col_stride = X.strides(1);
    const auto rows = new_matrix<T>(X.shape(0), X.shape(1));
    without_gil(threads, [&](Context& context) {
      copy_to_rows(context, source, row_stride, col_stride, rows.view);
    });
    return rows.array;
  });
}

}  // namespace

void register_arrays(py::module_ module) {
  module.def("all_finite", bind_all_finite, "values"_a, "threads"_a);
  module.def("copy_to_rows", bind_copy_to_rows, "X"_a, "threads"_a);
}

}  // namespace nearplane::bindings
