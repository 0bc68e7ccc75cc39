// Checked conversions between Python objects and the views of core/matrix.hpp.
//
// Nothing is copied or cast: an array of the wrong type, shape or layout is a ValueError. A view
// lasts as long as its array, which for an argument, or a field of one, is the whole call.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "core/matrix.hpp"
#include "simd/array_kernels.hpp"

namespace nearplane::bindings {

namespace py = pybind11;
using namespace py::literals;

inline constexpr Index kAnySize = -1;

// The C-contiguous, aligned array behind `object`. The view keeps no reference to it.
struct RawArray {
  void* data;
  const py::ssize_t* shape;
};
RawArray checked_array(py::handle object, const char* name, const py::dtype& dtype,
                       std::initializer_list<Index> shape, bool writable);
[[noreturn]] void throw_invalid(const char* name, const char* problem);

// Here and below, `T` is const for an input; otherwise the array must be writable.
template <class T>
std::span<T> as_span(py::handle object, const char* name, Index size = kAnySize) {
  const auto dtype = py::dtype::of<std::remove_const_t<T>>();
  const RawArray raw = checked_array(object, name, dtype, {size}, !std::is_const_v<T>);
  return {static_cast<T*>(raw.data), static_cast<std::size_t>(raw.shape[0])};
}

// An empty span for None.
template <class T>
std::span<T> as_optional_span(py::handle object, const char* name, Index size = kAnySize) {
  return object.is_none() ? std::span<T>() : as_span<T>(object, name, size);
}

template <class T>
Matrix<T> as_matrix(py::handle object, const char* name, Index rows = kAnySize,
                    Index cols = kAnySize) {
  const auto dtype = py::dtype::of<std::remove_const_t<T>>();
  const RawArray raw = checked_array(object, name, dtype, {rows, cols}, !std::is_const_v<T>);
  return {static_cast<T*>(raw.data), raw.shape[0], raw.shape[1]};
}

// Indices that are all in [0, limit). `T` is std::int32_t or std::int64_t.
template <class T>
std::span<const T> as_indices(py::handle object, const char* name, Index limit,
                              Index size = kAnySize) {
  const auto indices = as_span<const T>(object, name, size);
  if (!simd::kernels<IndexKernels<T>>().all_below(indices.data(), std::ssize(indices), limit)) {
    throw_invalid(name, "holds an index that is out of range");
  }
  return indices;
}

// The starts of consecutive runs and the end of the last: from 0 up to `total`.
std::span<const Index> as_offsets(py::handle object, const char* name, Index total,
                                  Index size = kAnySize);

// From the Csr tuple of _backend/contract/arrays.py.
template <class T>
Csr<T> as_csr(py::handle object, const char* name, Index rows = kAnySize, Index cols = kAnySize) {
  const auto n_cols = object.attr("n_cols").cast<Index>();
  if (n_cols < 0 || (cols != kAnySize && n_cols != cols))
    throw_invalid(name, "has the wrong width");
  const auto values = as_span<const T>(object.attr("values"), name);
  const Index size = std::ssize(values);
  const auto columns = as_indices<std::int32_t>(object.attr("columns"), name, n_cols, size);
  const auto offsets =
      as_offsets(object.attr("offsets"), name, size, rows == kAnySize ? kAnySize : rows + 1);
  return {values.data(), columns.data(), offsets.data(), std::ssize(offsets) - 1, n_cols};
}

// Calls visit(float{}) or visit(double{}), following the type of the array.
template <class Visit>
auto with_float_type(py::handle array, const Visit& visit) {
  return py::isinstance<py::array_t<float>>(array) ? visit(float{}) : visit(double{});
}

// Calls `visit` with a Matrix<const T> or a Csr<T>, for T float or double.
template <class Visit>
auto with_rows(py::handle rows, const char* name, const Visit& visit) {
  if (py::isinstance<py::array>(rows)) {
    return with_float_type(rows, [&]<class T>(T) { return visit(as_matrix<const T>(rows, name)); });
  }
  return with_float_type(rows.attr("values"),
                         [&]<class T>(T) { return visit(as_csr<T>(rows, name)); });
}

// A new uninitialised array, with the view to fill it through.
template <class View>
struct Output {
  py::array array;
  View view;
};

template <class T>
Output<std::span<T>> new_vector(Index size) {
  py::array_t<T> array(size);
  return {array, {array.mutable_data(), static_cast<std::size_t>(size)}};
}

template <class T>
Output<Matrix<T>> new_matrix(Index rows, Index cols) {
  py::array_t<T> array({rows, cols});
  return {array, {array.mutable_data(), rows, cols}};
}

// Hands a std::vector or a Buffer to NumPy without copying it.
template <class Container>
py::array to_array(Container values) {
  auto owned = std::make_unique<Container>(std::move(values));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<Container*>(p); });
  const Container& kept = *owned.release();
  return py::array(std::ssize(kept), kept.data(), owner);
}

}  // namespace nearplane::bindings
