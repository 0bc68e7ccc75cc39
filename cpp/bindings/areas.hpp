// One function for each area of the contract in python/nearplane/_backend/contract.
#pragma once

#include <pybind11/pybind11.h>

namespace nearplane::bindings {

void register_arrays(pybind11::module_ module);
void register_linear(pybind11::module_ module);
void register_loss(pybind11::module_ module);
void register_perceptron(pybind11::module_ module);
void register_scan(pybind11::module_ module);
void register_svm(pybind11::module_ module);
void register_tree(pybind11::module_ module);

}  // namespace nearplane::bindings
