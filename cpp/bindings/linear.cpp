#include "bindings/areas.hpp"

namespace nearplane::bindings {

void register_linear(pybind11::module_) {}

}  // namespace nearplane::bindings
