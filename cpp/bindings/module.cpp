#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/areas.hpp"
#include "simd/dispatch.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace nearplane;
  using namespace nearplane::bindings;

  module.attr("name") = "cpp";
  module.def("supported_isas", simd::supported_isas);
  module.def("active_isa", [] { return simd::isa_name(simd::active_isa()); });
  module.def("set_isa", simd::set_isa, pybind11::arg("name"));

  register_arrays(module.def_submodule("arrays"));
  register_linear(module.def_submodule("linear"));
  register_loss(module.def_submodule("loss"));
  register_perceptron(module.def_submodule("perceptron"));
  register_scan(module.def_submodule("scan"));
  register_svm(module.def_submodule("svm"));
  register_tree(module.def_submodule("tree"));
}
