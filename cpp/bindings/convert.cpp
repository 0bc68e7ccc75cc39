#include "bindings/convert.hpp"

#include <stdexcept>
#include <string>

namespace nearplane::bindings {

void throw_invalid(const char* name, const char* problem) {
  throw std::invalid_argument(std::string(name) + " " + problem + ".");
}

RawArray checked_array(py::handle object, const char* name, const py::dtype& dtype,
                       std::initializer_list<Index> shape, bool writable) {
  if (!py::isinstance<py::array>(object)) throw_invalid(name, "is not a NumPy array");
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (!array.dtype().is(dtype) && !array.dtype().equal(dtype)) {
    throw_invalid(name, "has the wrong dtype");
  }
  if (array.ndim() != std::ssize(shape)) throw_invalid(name, "has the wrong number of dimensions");
  const py::ssize_t* actual = array.shape();
  for (const Index expected : shape) {
    if (expected != kAnySize && *actual != expected) throw_invalid(name, "has the wrong shape");
    ++actual;
  }
  const auto address = reinterpret_cast<std::uintptr_t>(array.data());
  if (!(array.flags() & py::array::c_style) || (array.size() > 0 && address % dtype.itemsize())) {
    throw_invalid(name, "is not contiguous and aligned");
  }
  if (writable && !array.writeable()) throw_invalid(name, "is read-only");
  return {const_cast<void*>(array.data()), array.shape()};
}

std::span<const Index> as_offsets(py::handle object, const char* name, Index total, Index size) {
  const auto offsets = as_span<const Index>(object, name, size);
  if (offsets.empty() || offsets.front() != 0 || offsets.back() != total ||
      !simd::kernels<IndexKernels<Index>>().never_decreasing(offsets.data(), std::ssize(offsets))) {
    throw_invalid(name, "has offsets that are out of order or out of range");
  }
  return offsets;
}

}  // namespace nearplane::bindings
