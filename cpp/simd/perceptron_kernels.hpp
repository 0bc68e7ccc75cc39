// The perceptron rule, applied by several two-class learners to the same run of rows.
#pragma once

#include <cstdint>
#include <span>

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane {

// The label travels with the row's number, which saves a cache miss in a shuffled order.
struct Visit {
  std::uint32_t row;
  std::int32_t label;
};

// One class against the rest. Each vector is aligned and padded to kPadding, and the entry
// after the padding belongs to the intercept.
struct Learner {
  static constexpr Index kPadding = 8;

  double* weights;        // Times `scale`, except for the intercept.
  double* timed_updates;  // The sum of the updates, each times the steps before it; or null.
  double* longest_run;    // The weights that lasted longest without a mistake; or null.
  double* l1_paid;        // What the L1 penalty has added to each weight; or null.
  std::int32_t positive_label;
  double step_sizes[2];  // For a negative and for a positive row.
  Index updates_left;    // At zero the learner stops.

  Index epoch_start = 0;  // Steps taken before this epoch.
  Index last_mistake = 0;
  Index longest_run_steps = 0;
  Index mistakes = 0;
  double loss = 0;
  double scale = 1;
  double l1_owed = 0;  // What the L1 penalty would have taken from a weight that never hit zero.
};

struct PerceptronRule {
  std::span<const double> sample_weights;  // Empty: all ones.
  bool fit_intercept = true;
  double decay = 1;    // Each step multiplies the weights by this,
  double l1_rate = 0;  // and moves them this far towards zero.

  bool penalised() const { return decay != 1 || l1_rate != 0; }
};

template <class Rows>
struct PerceptronKernels {
  // Takes steps [begin, end) of the epoch whose order is `visits`.
  void (*learn)(const Rows& X, const PerceptronRule& rule, std::span<const Visit> visits,
                Index begin, Index end, std::span<Learner> learners);
};

struct PenaltyKernels {
  // Applies whatever of the penalties is outstanding, which leaves the scale at one.
  void (*settle)(Learner& learner, Index width);
};

}  // namespace nearplane
