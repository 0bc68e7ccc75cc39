// Predictions from the neighbours that a search found.
#pragma once

#include <cstdint>
#include <span>

#include "core/context.hpp"

namespace nearplane::neighbors {

// The first k neighbours of each query vote; _backend/contract/tree.py defines their weights.
struct Ballots {
  Matrix<const Index> indices;
  Index k;
  const double* distances;  // Shaped like `indices`, or null.
  const double* strengths;  // Likewise.
  const double* row_weights;
  Index n_rows;
};

void winning_classes(Context& context, const Ballots& ballots, const std::int32_t* labels,
                     Index n_classes, std::span<Index> winners);

void class_shares(Context& context, const Ballots& ballots, const std::int32_t* labels,
                  Matrix<double> shares);

void mean_targets(Context& context, const Ballots& ballots, Matrix<const double> targets,
                  Matrix<double> means);

}  // namespace nearplane::neighbors
