#include "svm/solve.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory>
#include <optional>

#include "svm/large_buffer.hpp"
#include "svm/stored_points.hpp"

namespace nearplane::svm {
namespace {

Dual dual_at(const Duals& duals, Index p) {
  const auto part = [&](auto all) {
    return all.empty() ? all : all.subspan(duals.offsets[p], duals.size(p));
  };
  return {part(duals.rows),  part(duals.target), part(duals.lower), part(duals.upper),
          part(duals.start), duals.epsilon,      duals.max_iter[p]};
}

double squared(Index size) { return static_cast<double>(size) * size; }

// The kernel in the forms that the problems need.
class KernelForms {
 public:
  KernelForms(Context& context, const Rows& X, const Kernel& kernel, Index largest_dual) {
    view_.diagonal = kernel_diagonal(X, kernel);
    require(std::ranges::all_of(view_.diagonal, [](double k) { return std::isfinite(k); }),
            kOverflowMessage);
    if (kernel.kind == KernelKind::precomputed) {
      exact_ = std::make_unique<StoredPoints<double>>(std::get<Matrix<const double>>(X));
    } else {
      exact_ = make_vectors<double>(context, X, kernel);
      if (largest_dual > kLargestExactDual) single_ = make_vectors<float>(context, X, kernel);
    }
    view_.exact = exact_.get();
    view_.single = single_.get();
    if (!single_) return;
    view_.magnitudes.resize(count_rows(X));
    for (Index i = 0; i < count_rows(X); ++i) view_.magnitudes[i] = single_->magnitude(i);
  }

  const TrainingKernel& view() const { return view_; }

  // Stores the whole float matrix if it fits, with room to spare, and is cheaper to read than
  // the `needed` values are to compute. Returns the bytes taken. The values stay the same.
  Index share_values(Context& context, double needed, Index cache_bytes) {
    if (!single_) return 0;
    constexpr double kReadCost = 96;  // In features, like Points::cost.
    const Index n = std::ssize(view_.diagonal);
    const double cost = single_->cost(), bytes = squared(n) * sizeof(float);
    if (bytes > 0.75 * cache_bytes) return 0;
    if (squared(n) * (cost + kReadCost) + needed * kReadCost >= needed * cost) return 0;
    values_ = large_buffer<float>(n * n);
    const std::vector<Index> all = consecutive(n);
    const Matrix<float> matrix{values_.data(), n, n};
    fill_matrix<float>(context, *single_, all, all, matrix);
    view_.single = &stored_.emplace(matrix, single_.get());
    return static_cast<Index>(bytes);
  }

 private:
  std::unique_ptr<Points<double>> exact_;
  std::unique_ptr<Vectors<float>> single_;
  Buffer<float> values_;
  std::optional<StoredPoints<float>> stored_;
  TrainingKernel view_{};
};

// As many problems at once as leave each of them cache for a quarter of its block's rows.
Index count_workers(const Context& context, const Duals& duals, Index largest, Index cache_bytes) {
  const Index block = std::clamp<Index>(largest, 1, 4096);
  const Index affordable = std::max<Index>(cache_bytes / (block * block), 1);
  return std::min<Index>({context.threads(), duals.count(), affordable});
}

void solve_path(DualSolver& solver, const Duals& duals, Index p, std::span<const double> scales,
                const Solutions& out) {
  solver.begin(dual_at(duals, p));
  const std::size_t size = duals.size(p);
  for (Index s = 0; s < std::ssize(scales); ++s) {
    const DualSummary summary = solver.solve(scales[s], {out.coef.row(s) + duals.offsets[p], size},
                                             {out.fitted.row(s) + duals.offsets[p], size});
    out.intercept(s, p) = summary.intercept;
    out.gap(s, p) = summary.gap;
    out.n_iter(s, p) = summary.n_iter;
  }
}

}  // namespace

void solve(Context& context, const Rows& X, const Kernel& kernel, const Duals& duals,
           std::span<const double> scales, const SolverOptions& options, const Solutions& out) {
  if (duals.count() == 0) return;
  std::vector<Index> order = consecutive(duals.count());
  std::ranges::stable_sort(order, std::greater{}, [&](Index p) { return duals.size(p); });
  double work = 0;
  for (const Index p : order) work += squared(duals.size(p));

  KernelForms forms(context, X, kernel, duals.size(order[0]));
  // One solution typically needs a quarter of its kernel matrix, and a path of them most of it.
  const double needed = work * (scales.size() == 1 ? 0.25 : 0.8);
  SolverOptions each = options;
  each.cache_bytes -= forms.share_values(context, needed, options.cache_bytes);
  const Index workers = count_workers(context, duals, duals.size(order[0]), each.cache_bytes);
  each.cache_bytes /= workers;

  // The largest go first. An idle worker thread helps with the others' kernel values, but the
  // calling thread cannot, so it starts with any problem that would outlast all the rest.
  DualSolver own(context, forms.view(), each);
  std::atomic<Index> next = 0;
  for (; next < duals.count() && 2 * squared(duals.size(order[next])) > work; ++next) {
    solve_path(own, duals, order[next], scales, out);
    work -= squared(duals.size(order[next]));
  }
  context.parallel_for(std::min(workers, duals.count() - next), [&](Index worker, int) {
    std::optional<DualSolver> other;
    DualSolver& solver = worker == 0 ? own : other.emplace(context, forms.view(), each);
    for (Index k; (k = next++) < duals.count(); context.poll()) {
      solve_path(solver, duals, order[k], scales, out);
    }
  });
}

}  // namespace nearplane::svm
