#include "bindings/areas.hpp"

namespace nearplane::bindings {

void register_loss(pybind11::module_) {}

}  // namespace nearplane::bindings
