#include "linear/perceptron.hpp"

#include <algorithm>
#include <vector>

#include "core/buffer.hpp"

namespace nearplane {
namespace {

// Learners that share a pass over the rows should fit the second-level cache together.
constexpr Index kGroupWeights = 1 << 16;
constexpr Index kProductsBetweenPolls = 1 << 20;
constexpr Index kProductsPerThread = 1 << 16;

// SplitMix64 (Steele, Lea and Flood, OOPSLA 2014).
constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;
std::uint64_t mix(std::uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// The order depends on the seed and the epoch alone, so training can pause between any two.
void arrange(Context& context, const PerceptronProblem& problem, Index epoch,
             std::span<Visit> visits) {
  constexpr Index kBlock = 1 << 18;
  const bool shuffles = problem.seed.has_value();
  std::uint64_t counter = mix(mix(problem.seed.value_or(0)) + epoch);
  for (Index begin = 0; begin < std::ssize(visits); begin += kBlock) {
    if (begin > 0) context.poll();
    for (Index i = begin, end = std::min(begin + kBlock, std::ssize(visits)); i < end; ++i) {
      const Index row = problem.subset.empty() ? i : problem.subset[i];
      // Fisher and Yates's shuffle, inside out.
      const Index j = shuffles ? (mix(counter += kGoldenGamma) >> 32) * (i + 1) >> 32 : i;
      visits[i] = visits[j];
      visits[j] = {static_cast<std::uint32_t>(row), problem.labels[row]};
    }
  }
}

// Learners that run on one thread. They work on aligned copies of their rows of the state.
class Group {
 public:
  Group(const PerceptronProblem& problem, const PerceptronState& state, std::span<const Index> ids)
      : state_(state),
        width_(state.weights.cols - 1),
        bias_(round_up(width_, Learner::kPadding)),
        ids_(ids.begin(), ids.end()) {
    for (const Index id : ids) {
      Learner learner{
          borrow(state.weights, id),     borrow(state.timed_updates, id),
          borrow(state.longest_run, id), borrow(state.l1_paid, id),
          problem.positive_labels[id],   {problem.step_sizes(id, 0), problem.step_sizes(id, 1)},
          state.updates_left[id]};
      learner.epoch_start = state.n_steps[id];
      if (learner.l1_paid) learner.l1_owed = learner.l1_paid[bias_];
      learners_.push_back(learner);
    }
  }

  std::span<Learner> learners() { return learners_; }

  // Records the epoch and hands back the learners that have finished, or all if it was the last.
  void end_epoch(const PerceptronProblem& problem, Index n_visits, const EpochLog& log, Index e) {
    for (Index i = std::ssize(learners_) - 1; i >= 0; --i) {
      Learner& learner = learners_[i];
      if (problem.rule.penalised()) simd::kernels<PenaltyKernels>().settle(learner, width_);
      const bool capped = learner.updates_left == 0;
      const bool finished = capped || (problem.stop_when_clean && learner.mistakes == 0);
      learner.epoch_start += capped ? learner.last_mistake + 1 : n_visits;
      log.mistakes(ids_[i], e) = std::exchange(learner.mistakes, 0);
      log.losses(ids_[i], e) = std::exchange(learner.loss, 0) / static_cast<double>(n_visits);
      learner.last_mistake = 0;
      state_.active[ids_[i]] = !finished;
      if (finished || e + 1 == log.mistakes.cols) hand_back(i);
    }
  }

 private:
  double* borrow(Matrix<double> from, Index id) {
    if (!from.data) return nullptr;
    double* copy = memory_.emplace_back(bias_ + Learner::kPadding).data();
    std::fill(std::copy_n(from.row(id), width_, copy), copy + bias_, 0.0);
    copy[bias_] = from(id, width_);
    return copy;
  }

  void hand_back(Index i) {
    const Learner& learner = learners_[i];
    const Index id = ids_[i];
    const auto store = [&](const double* copy, Matrix<double> to) {
      if (copy) *std::copy_n(copy, width_, to.row(id)) = copy[bias_];
    };
    if (learner.l1_paid) learner.l1_paid[bias_] = learner.l1_owed;
    store(learner.weights, state_.weights);
    store(learner.timed_updates, state_.timed_updates);
    store(learner.longest_run, state_.longest_run);
    store(learner.l1_paid, state_.l1_paid);
    state_.n_steps[id] = learner.epoch_start;
    state_.updates_left[id] = learner.updates_left;
    learners_.erase(learners_.begin() + i);
    ids_.erase(ids_.begin() + i);
  }

  const PerceptronState& state_;
  Index width_;
  Index bias_;
  std::vector<Index> ids_;
  std::vector<Learner> learners_;
  std::vector<Buffer<double>> memory_;
};

// Learners never affect each other, so their grouping may follow the number of threads.
Index group_size(Index n_learners, Index width, double products, int threads) {
  const bool parallel = products * static_cast<double>(n_learners) >= 2 * kProductsPerThread;
  const Index for_cache = ceil_div(n_learners * width, kGroupWeights);
  return ceil_div(n_learners, round_up(for_cache, parallel ? threads : 1));
}

}  // namespace

template <class Rows>
void run_epochs(Context& context, const Rows& X, const PerceptronProblem& problem,
                const PerceptronState& state, const EpochLog& log) {
  require(0 < X.rows && X.rows <= UINT32_MAX, "The perceptron takes 1 to 4294967295 rows a call.");
  std::fill_n(log.mistakes.data, log.mistakes.size(), -1);
  std::fill_n(log.losses.data, log.losses.size(), 0.0);
  std::vector<Index> ids;
  for (Index id = 0; id < std::ssize(state.active); ++id) {
    if (state.active[id]) ids.push_back(id);
  }
  if (ids.empty()) return;

  const Index n_visits = problem.subset.empty() ? X.rows : std::ssize(problem.subset);
  const Index row_cost = 32 + X.size() / X.rows;
  const double products = static_cast<double>(n_visits * row_cost) * log.mistakes.cols;
  const Index size = group_size(std::ssize(ids), X.cols + 1, products, context.threads());
  const Index stride = 1 + kProductsBetweenPolls / (row_cost * size);
  const auto learn = simd::kernels<PerceptronKernels<Rows>>().learn;
  context.parallel_blocks(std::ssize(ids), size, [&](Index first, Index last, int) {
    Group group(problem, state, std::span(ids).subspan(first, last - first));
    Buffer<Visit> visits(n_visits);
    for (Index e = 0; e < log.mistakes.cols && !group.learners().empty(); ++e) {
      if (e == 0 || problem.seed) arrange(context, problem, log.first_epoch + e, visits);
      for (Index begin = 0; begin < n_visits; begin += stride) {
        context.poll();
        learn(X, problem.rule, visits, begin, std::min(n_visits, begin + stride), group.learners());
      }
      group.end_epoch(problem, n_visits, log, e);
    }
  });
}

template void run_epochs(Context&, const Matrix<const float>&, const PerceptronProblem&,
                         const PerceptronState&, const EpochLog&);
template void run_epochs(Context&, const Matrix<const double>&, const PerceptronProblem&,
                         const PerceptronState&, const EpochLog&);
template void run_epochs(Context&, const Csr<float>&, const PerceptronProblem&,
                         const PerceptronState&, const EpochLog&);
template void run_epochs(Context&, const Csr<double>&, const PerceptronProblem&,
                         const PerceptronState&, const EpochLog&);

}  // namespace nearplane
