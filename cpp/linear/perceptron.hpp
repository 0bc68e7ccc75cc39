// Epochs of the perceptron. The fields are those of _backend/contract/perceptron.py.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/context.hpp"
#include "simd/perceptron_kernels.hpp"

namespace nearplane {

struct PerceptronProblem {
  PerceptronRule rule;
  std::span<const std::int32_t> labels;
  std::span<const Index> subset;  // Empty: all rows.
  std::span<const std::int32_t> positive_labels;
  Matrix<const double> step_sizes;
  std::optional<std::uint64_t> seed;
  bool stop_when_clean = false;
};

// One row or entry for each learner. An optional matrix that is absent has no data.
struct PerceptronState {
  Matrix<double> weights;
  Matrix<double> timed_updates;
  Matrix<double> longest_run;
  Matrix<double> l1_paid;
  std::span<Index> n_steps;
  std::span<Index> updates_left;
  std::span<bool> active;
};

// One row for each learner and one column for each epoch to run.
struct EpochLog {
  Index first_epoch;
  Matrix<Index> mistakes;
  Matrix<double> losses;
};

// `Rows` is a Matrix or a Csr.
template <class Rows>
void run_epochs(Context& context, const Rows& X, const PerceptronProblem& problem,
                const PerceptronState& state, const EpochLog& log);

}  // namespace nearplane
