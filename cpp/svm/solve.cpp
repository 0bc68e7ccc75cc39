#include "svm/solve.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "svm/large_buffer.hpp"
#include "svm/stored_points.hpp"
#include "svm/tune.hpp"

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
    constexpr double kReadCost = 48;
    const Index n = std::ssize(view_.diagonal);
    const double cost = single_->cost(), bytes = squared(n) * sizeof(float);
    if (bytes > 0.75 * cache_bytes) return 0;
    if (squared(n) * (cost + kReadCost) + needed * kReadCost >= needed * cost * TUNE("SHARE", 1.0))
      return 0;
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
  // A solution typically needs a quarter of its kernel matrix.
  const double needed = work * std::ssize(scales) / 4;
  SolverOptions each = options;
  each.cache_bytes -= forms.share_values(context, needed, options.cache_bytes);
  each.cache_bytes /= std::min<Index>(context.threads(), duals.count());

  // The largest go first. A thread that runs out of problems helps with the others' kernel values.
  std::vector<std::optional<DualSolver>> solvers(context.threads());
  const auto solve_one = [&](Index p, int slot) {
    if (!solvers[slot]) solvers[slot].emplace(context, forms.view(), each);
    solve_path(*solvers[slot], duals, p, scales, out);
  };
  Index first = 0;
  // The calling thread cannot help, so it takes any problem that would outlast all the rest.
  for (; first < duals.count() && 2 * squared(duals.size(order[first])) > work; ++first) {
    solve_one(order[first], 0);
    work -= squared(duals.size(order[first]));
  }
  context.parallel_for(duals.count() - first,
                       [&](Index k, int slot) { solve_one(order[first + k], slot); });
}

}  // namespace nearplane::svm
