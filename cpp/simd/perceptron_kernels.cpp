#include "simd/perceptron_kernels.hpp"

#include <cmath>

#include "simd/dense_reader.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

// Cache lines to keep in flight: about what memory delivers in the time one line takes to come.
constexpr Index kPrefetchLines = 64;
constexpr Index kSparsePrefetchRows = 6;
// Below this the scale is multiplied out, long before dividing by it could overflow.
constexpr double kMinScale = 1e-9;

// The cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou (ACL 2009), charged where `wanted`.
template <class V>
[[gnu::always_inline]] inline void charge_l1(const Learner& learner, auto wanted, V& weight,
                                             V& paid) {
  const V zero(0.0), owed(learner.l1_owed), before = weight * learner.scale;
  const V after =
      xsimd::max(before - (owed + paid), zero) + xsimd::min(before + (owed - paid), zero);
  paid = xsimd::select(wanted, paid + (after - before), paid);
  weight = xsimd::select(wanted, after * (1 / learner.scale), weight);
}

[[gnu::always_inline]] inline void charge_l1_vector(const Learner& learner, Index j,
                                                    Mask<double> wanted) {
  Doubles weight = load(learner.weights + j), paid = load(learner.l1_paid + j);
  charge_l1(learner, wanted, weight, paid);
  weight.store_aligned(learner.weights + j);
  paid.store_aligned(learner.l1_paid + j);
}

void multiply_out_scale(Learner& learner, Index width) {
  for (Index j = 0; j < width; ++j) learner.weights[j] *= learner.scale;
  learner.scale = 1;
}

void settle(Learner& learner, Index width) {
  multiply_out_scale(learner, width);
  if (!learner.l1_paid) return;
  for (Index j = 0; j < width; j += kDoubles) charge_l1_vector(learner, j, Mask<double>(true));
}

template <class T>
struct DenseRow {
  const T* values;
  Index size;

  [[gnu::always_inline]] void for_each(auto visit, Index j = 0) const {
    for (; j + kDoubles <= size; j += kDoubles) visit(j, load_as_double(values + j));
    if (j < size) visit(j, load_first_as_double(values + j, size - j));
  }
};

template <class T>
DenseRow<T> row_of(const Matrix<const T>& X, Index i) {
  return {X.row(i), X.cols};
}
template <class T>
SparseRow<T> row_of(const Csr<T>& X, Index i) {
  return X.row(i);
}

template <class T>
[[gnu::always_inline]] inline double dot(DenseRow<T> row, const double* weights) {
  Doubles sum(0.0);
  Index j = 0;
  if (row.size >= 8 * kDoubles) {
    Doubles parts[4] = {0.0, 0.0, 0.0, 0.0};
    for (; j + 4 * kDoubles <= row.size; j += 4 * kDoubles) {
      for (Index v = 0; v < 4; ++v) {
        const Index at = j + v * kDoubles;
        parts[v] = xsimd::fma(load_as_double(row.values + at), load(weights + at), parts[v]);
      }
    }
    sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
  }
  row.for_each([&](Index at, Doubles x) { sum = xsimd::fma(x, load(weights + at), sum); }, j);
  return xsimd::reduce_add(sum);
}

template <class T>
[[gnu::always_inline]] inline double dot(SparseRow<T> row, const double* weights) {
  double sum = 0;
  for (Index p = 0; p < row.size; ++p) sum += row.values[p] * weights[row.columns[p]];
  return sum;
}

// Not fused, so that equal decisions give equal weights on every machine and back end.
template <class T>
[[gnu::always_inline]] inline void add(DenseRow<T> row, double factor, double* to) {
  row.for_each([=](Index j, Doubles x) { (load(to + j) + x * factor).store_aligned(to + j); });
}

template <class T>
[[gnu::always_inline]] inline void add(SparseRow<T> row, double factor, double* to) {
  for (Index p = 0; p < row.size; ++p) to[row.columns[p]] += row.values[p] * factor;
}

// A weight is charged only when a row needs it, so dense and sparse input give one model.
template <class T>
void charge_l1_row(DenseRow<T> row, const Learner learner) {
  row.for_each([&](Index j, Doubles x) { charge_l1_vector(learner, j, x != 0.0); });
}

template <class T>
void charge_l1_row(SparseRow<T> row, const Learner learner) {
  for (Index p = 0; p < row.size; ++p) {
    const Index j = row.columns[p];
    charge_l1(learner, row.values[p] != 0, learner.weights[j], learner.l1_paid[j]);
  }
}

[[gnu::always_inline]] inline void prefetch(const void* from, Index bytes) {
  const char* first = static_cast<const char*>(from);
  bytes = std::min(bytes, kPrefetchLines * kCacheLine);
  for (Index offset = 0; offset < bytes; offset += kCacheLine) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + bytes - 1);
}

// Returns a function that fetches the rows that follow a given step.
template <class T>
auto prefetcher(const Matrix<const T>& X, std::span<const Visit> visits) {
  const Index bytes = X.cols * sizeof(T), last = std::ssize(visits) - 1;
  const Index distance = std::max<Index>(2, kPrefetchLines / (1 + ceil_div(bytes, kCacheLine)));
  return [=](Index step) {
    const Index row = visits[std::min(step + distance, last)].row;
    prefetch(X.row(row), bytes);
    return row;
  };
}

template <class T>
auto prefetcher(const Csr<T>& X, std::span<const Visit> visits) {
  return [=, last = std::ssize(visits) - 1](Index step) {
    __builtin_prefetch(X.offsets + visits[std::min(step + 2 * kSparsePrefetchRows, last)].row);
    const Index row = visits[std::min(step + kSparsePrefetchRows, last)].row;
    const SparseRow<T> entries = X.row(row);
    // A fixed count costs no mispredicted branch, and the hardware follows a longer row.
    prefetch(entries.values, 3 * kCacheLine);
    prefetch(entries.columns, 2 * kCacheLine);
    return row;
  };
}

void keep_longest_run(Learner& learner, Index step, Index width, Index bias) {
  if (step - learner.last_mistake <= learner.longest_run_steps) return;
  learner.longest_run_steps = step - learner.last_mistake;
  for (Index j = 0; j < width; ++j) learner.longest_run[j] = learner.weights[j] * learner.scale;
  learner.longest_run[bias] = learner.weights[bias];
}

void apply_penalties(const PerceptronRule& rule, Learner& learner, Index width) {
  learner.l1_owed += rule.l1_rate;
  learner.scale *= rule.decay;
  if (learner.scale < kMinScale) multiply_out_scale(learner, width);
}

template <bool kPenalised, class Rows>
void learn_rows(const Rows X, const PerceptronRule rule, std::span<const Visit> visits, Index begin,
                Index end, std::span<Learner> learners) {
  const Index bias = round_up(X.cols, Learner::kPadding);
  const bool weighted = !rule.sample_weights.empty();
  const auto fetch_ahead = prefetcher(X, visits);
  for (Index step = begin; step < end; ++step) {
    const Index later = fetch_ahead(step);
    if (weighted) __builtin_prefetch(&rule.sample_weights[later]);
    const Visit visit = visits[step];
    const auto row = row_of(X, visit.row);
    for (Learner& learner : learners) {
      if (learner.updates_left == 0) continue;
      if (kPenalised && learner.l1_paid) charge_l1_row(row, learner);
      // Looked up, because a branch on the label would be mispredicted half the time.
      static constexpr double kSigns[2] = {-1, 1};
      const bool positive = visit.label == learner.positive_label;
      const double product = dot(row, learner.weights) * (kPenalised ? learner.scale : 1);
      const double margin = kSigns[positive] * (product + learner.weights[bias]);
      if (kPenalised) apply_penalties(rule, learner, X.cols);
      if (margin > 0) [[likely]]
        continue;
      if (learner.longest_run) keep_longest_run(learner, step, X.cols, bias);
      double change = kSigns[positive] * learner.step_sizes[positive];
      if (weighted) change *= rule.sample_weights[visit.row];
      add(row, kPenalised ? change / learner.scale : change, learner.weights);
      if (rule.fit_intercept) learner.weights[bias] += change;
      if (learner.timed_updates) {
        const double timed = change * static_cast<double>(learner.epoch_start + step);
        add(row, timed, learner.timed_updates);
        if (rule.fit_intercept) learner.timed_updates[bias] += timed;
      }
      learner.loss -= margin * std::abs(change);
      learner.last_mistake = step;
      ++learner.mistakes;
      --learner.updates_left;
    }
  }
}

template <class Rows>
void learn(const Rows& X, const PerceptronRule& rule, std::span<const Visit> visits, Index begin,
           Index end, std::span<Learner> learners) {
  (rule.penalised() ? learn_rows<true, Rows> : learn_rows<false, Rows>)(X, rule, visits, begin, end,
                                                                        learners);
}

template <class Rows>
constexpr PerceptronKernels<Rows> kPerceptronKernels{.learn = learn<Rows>};
constexpr PenaltyKernels kPenaltyKernels{.settle = settle};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kPerceptronKernels<nearplane::Matrix<const float>>)
NEARPLANE_EXPORT_KERNELS(kPerceptronKernels<nearplane::Matrix<const double>>)
NEARPLANE_EXPORT_KERNELS(kPerceptronKernels<nearplane::Csr<float>>)
NEARPLANE_EXPORT_KERNELS(kPerceptronKernels<nearplane::Csr<double>>)
NEARPLANE_EXPORT_KERNELS(kPenaltyKernels)
