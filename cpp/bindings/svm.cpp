#include "bindings/areas.hpp"

namespace nearplane::bindings {

void register_svm(pybind11::module_) {}

}  // namespace nearplane::bindings
