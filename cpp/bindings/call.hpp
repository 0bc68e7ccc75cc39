// The step from a binding into a computation.
#pragma once

#include <pybind11/pybind11.h>

#include "core/context.hpp"

namespace nearplane::bindings {

// Runs compute(context) without the GIL and returns its result, which must not be a Python
// object. Ctrl-C cancels it. `progress`, unless null or None, is called now and then with the
// total given to Context::advance, and once more at the end.
template <class Compute>
auto without_gil(int threads, const Compute& compute, pybind11::handle progress = {}) {
  const bool reports = progress && !progress.is_none();
  const auto monitor = [&](Index done) {
    const pybind11::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
    if (reports) progress(done);
  };
  Context context(threads, monitor);
  const pybind11::gil_scoped_release no_gil;
  if constexpr (std::is_void_v<decltype(compute(context))>) {
    compute(context);
    if (reports) monitor(context.progress());
  } else {
    auto result = compute(context);
    if (reports) monitor(context.progress());
    return result;
  }
}

}  // namespace nearplane::bindings
