#include "bindings/areas.hpp"

namespace nearplane::bindings {

void register_tree(pybind11::module_) {}

}  // namespace nearplane::bindings
