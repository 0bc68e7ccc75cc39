#include "linear/scores.hpp"

#include <algorithm>
#include <atomic>

#include "core/buffer.hpp"
#include "simd/array_kernels.hpp"

namespace nearplane {
namespace {

// Multiplications in a task: enough to repay waking a thread.
constexpr Index kTaskProducts = 1 << 17;
// Doubles in a block of rows with its scores, which should stay in the first-level cache.
constexpr Index kBlockDoubles = 3072;
// Values of a contiguous column to read at a time, so that the hardware has time to fetch ahead.
constexpr Index kColumnRun = 1024;

// Scores blocks of rows into a matrix that has one row for each output.
template <class Rows>
class Scorer;

template <>
class Scorer<DenseView> {
 public:
  Scorer(const DenseView& X, const LinearModel& model) : X_(X), model_(model) {}

  Index values_per_row() const { return X_.cols; }
  Index scratch_per_row() const {
    return X_.col_stride == 1 ? 0 : by_columns_ ? kScorePadding : scratch_stride(X_.cols);
  }
  // Scattered rows are read a column at a time, which needs several cache lines of each.
  Index fewest_rows() const {
    return X_.col_stride == 1 ? kScorePadding : by_columns_ ? kColumnRun : 8 * kScorePadding;
  }
  void score(Index begin, Index end, double* scratch, Matrix<double> scores) const {
    if (by_columns_) return kernels_.score_columns(X_.slice(begin, end), model_, scratch, scores);
    const DenseView next = X_.slice(end, std::min(X_.rows, 2 * end - begin));
    kernels_.score_block(X_.slice(begin, end), next, model_, scratch, scores);
  }

 private:
  const DenseView& X_;
  const LinearModel& model_;
  const ScoreKernels& kernels_ = simd::kernels<ScoreKernels>();
  // Scoring columns where they lie reads them once for each output.
  bool by_columns_ = X_.row_stride == 1 && X_.col_stride != 1 && model_.coef.rows <= 3;
};

template <class T>
class Scorer<Csr<T>> {
 public:
  Scorer(const Csr<T>& X, const LinearModel& model) : X_(X), model_(model) {
    // Given enough entries, it pays to put the coefficients of each feature side by side.
    if (model.coef.rows == 1 || X.size() < X.cols) return;
    const Index stride = round_up(model.coef.rows, kScorePadding);
    memory_ = Buffer<double>(X.cols * stride);
    by_feature_ = {memory_.data(), X.cols, stride};
    for (Index j = 0; j < X.cols; ++j) {
      std::fill_n(by_feature_.row(j) + stride - kScorePadding, kScorePadding, 0.0);
      for (Index c = 0; c < model.coef.rows; ++c) by_feature_(j, c) = model.coef(c, j);
    }
  }

  // An entry costs about as much as four dense values.
  Index values_per_row() const { return 1 + 4 * X_.size() / X_.rows; }
  Index scratch_per_row() const { return 0; }
  Index fewest_rows() const { return kScorePadding; }
  void score(Index begin, Index end, double*, Matrix<double> scores) const {
    kernels_.score_block(X_.slice(begin, end), model_, by_feature_, scores);
  }

 private:
  const Csr<T>& X_;
  const LinearModel& model_;
  const SparseScoreKernels<T>& kernels_ = simd::kernels<SparseScoreKernels<T>>();
  Buffer<double> memory_;
  Matrix<double> by_feature_;
};

// Calls use(first_row, n_rows, scores) on the scores of every block of rows.
template <class Rows, class Use>
bool score_blocks(Context& context, const Rows& X, const LinearModel& model, const Use& use) {
  if (X.rows == 0) return true;
  const Scorer<Rows> scorer(X, model);
  const Index outputs = model.coef.rows, values = scorer.values_per_row();
  const Index wanted = std::max(scorer.fewest_rows(), kBlockDoubles / (values + outputs));
  const Index block = round_up(std::min(wanted, X.rows), kScorePadding);
  const Index task = round_up(1 + kTaskProducts / ((values + 8) * outputs),
                              block < kColumnRun ? 4 * block : block);
  const auto all_finite = simd::kernels<ArrayKernels<double>>().all_finite;
  std::atomic<bool> finite{true};
  context.parallel_blocks(X.rows, task, [&](Index begin, Index end, int) {
    Buffer<double> memory(block * (outputs + scorer.scratch_per_row()));
    const Matrix<double> scores{memory.data(), outputs, block};
    for (Index first = begin; first < end; first += block) {
      const Index count = std::min(block, end - first);
      if (count < block) std::fill_n(scores.data, scores.size(), 0.0);
      scorer.score(first, first + count, memory.data() + scores.size(), scores);
      if (!all_finite(scores.data, scores.size())) finite = false;
      use(first, count, scores);
    }
  });
  return finite;
}

// Overwrites the first row of `scores` with the highest of each column.
void choose_classes(Matrix<double> scores, Index count, Index* classes) {
  double* highest = scores.row(0);
  for (Index i = 0; i < count; ++i) classes[i] = scores.rows == 1 && highest[i] > 0;
  for (Index c = 1; c < scores.rows; ++c) {
    const double* row = scores.row(c);
    for (Index i = 0; i < count; ++i) {
      classes[i] = std::max(classes[i], c * (row[i] > highest[i]));
      highest[i] = std::max(highest[i], row[i]);
    }
  }
}

}  // namespace

template <class Rows>
bool linear_scores(Context& context, const Rows& X, const LinearModel& model,
                   Matrix<double> scores) {
  return score_blocks(context, X, model, [&](Index first, Index count, Matrix<double> block) {
    if (block.rows == 1) std::copy_n(block.data, count, scores.row(first));
    for (Index i = 0; i < count && block.rows > 1; ++i) {
      for (Index c = 0; c < block.rows; ++c) scores(first + i, c) = block(c, i);
    }
  });
}

template <class Rows>
bool best_classes(Context& context, const Rows& X, const LinearModel& model,
                  std::span<Index> classes) {
  return score_blocks(context, X, model, [&](Index first, Index count, Matrix<double> block) {
    choose_classes(block, count, &classes[first]);
  });
}

template bool linear_scores(Context&, const DenseView&, const LinearModel&, Matrix<double>);
template bool linear_scores(Context&, const Csr<float>&, const LinearModel&, Matrix<double>);
template bool linear_scores(Context&, const Csr<double>&, const LinearModel&, Matrix<double>);
template bool best_classes(Context&, const DenseView&, const LinearModel&, std::span<Index>);
template bool best_classes(Context&, const Csr<float>&, const LinearModel&, std::span<Index>);
template bool best_classes(Context&, const Csr<double>&, const LinearModel&, std::span<Index>);

}  // namespace nearplane
