#include "bindings/areas.hpp"

namespace nearplane::bindings {

void register_perceptron(pybind11::module_) {}

}  // namespace nearplane::bindings
