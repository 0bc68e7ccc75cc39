// The arrays that a radius search returns.
#pragma once

#include "bindings/convert.hpp"
#include "neighbors/ragged.hpp"

namespace nearplane::bindings {

// The result may be called without the GIL. It leaves offsets, indices and distances in `arrays`.
inline neighbors::MakeRagged make_matches_in(py::tuple& arrays) {
  return [&arrays](std::span<const Index> offsets) {
    const py::gil_scoped_acquire gil;
    const auto indices = new_vector<Index>(offsets.back());
    const auto distances = new_vector<double>(offsets.back());
    arrays = py::make_tuple(py::array(std::ssize(offsets), offsets.data()), indices.array,
                            distances.array);
    return neighbors::RaggedNeighbors{offsets, indices.view.data(), distances.view.data()};
  };
}

}  // namespace nearplane::bindings
