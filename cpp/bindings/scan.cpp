#include "bindings/areas.hpp"

namespace nearplane::bindings {

void register_scan(pybind11::module_) {}

}  // namespace nearplane::bindings
