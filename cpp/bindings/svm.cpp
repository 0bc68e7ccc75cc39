#include <algorithm>
#include <numeric>

#include "bindings/areas.hpp"
#include "bindings/call.hpp"
#include "bindings/convert.hpp"
#include "svm/coupling.hpp"
#include "svm/expansion.hpp"
#include "svm/predict.hpp"
#include "svm/solve.hpp"

namespace nearplane::bindings {
namespace {

svm::Kernel as_kernel(const py::tuple& kernel) {
  const int kind = kernel[0].cast<int>(), degree = kernel[1].cast<int>();
  require(kind >= 0 && kind <= static_cast<int>(svm::KernelKind::precomputed) && degree >= 0,
          "The kernel is not valid.");
  return {svm::KernelKind{kind}, degree, kernel[2].cast<double>(), kernel[3].cast<double>()};
}

svm::Rows as_double_rows(py::handle X, const char* name, Index rows = kAnySize,
                         Index cols = kAnySize) {
  if (py::isinstance<py::array>(X)) return as_matrix<const double>(X, name, rows, cols);
  return as_csr<double>(X, name, rows, cols);
}

svm::Duals as_duals(py::handle duals, Index n_rows) {
  const auto rows = as_indices<Index>(duals.attr("rows"), "rows", n_rows);
  const Index size = std::ssize(rows);
  const auto offsets = as_offsets(duals.attr("offsets"), "offsets", size);
  return {offsets,
          rows,
          as_span<const double>(duals.attr("target"), "target", size),
          as_span<const double>(duals.attr("lower"), "lower", size),
          as_span<const double>(duals.attr("upper"), "upper", size),
          as_optional_span<const double>(duals.attr("start"), "start", size),
          duals.attr("epsilon").cast<double>(),
          as_span<const Index>(duals.attr("max_iter"), "max_iter", std::ssize(offsets) - 1)};
}

py::tuple bind_solve(py::handle X, const py::tuple& kernel, py::handle duals, py::handle scales,
                     py::handle options, int threads, py::handle progress) {
  const svm::Kernel function = as_kernel(kernel);
  const svm::Rows rows = as_double_rows(X, "X");
  const Index n = svm::count_rows(rows);
  if (function.kind == svm::KernelKind::precomputed) as_matrix<const double>(X, "X", n, n);
  const svm::Duals problems = as_duals(duals, n);
  const auto path = as_span<const double>(scales, "scales");
  require(!path.empty() && path[0] > 0 && std::ranges::is_sorted(path), "scales must increase.");
  const svm::SolverOptions settings{options.attr("tol").cast<double>(),
                                    options.attr("cache_bytes").cast<Index>(),
                                    options.attr("shrinking").cast<bool>()};
  const Index length = std::ssize(path);
  const auto coef = new_matrix<double>(length, std::ssize(problems.rows));
  const auto fitted = new_matrix<double>(length, std::ssize(problems.rows));
  const auto intercept = new_matrix<double>(length, problems.count());
  const auto gap = new_matrix<double>(length, problems.count());
  const auto n_iter = new_matrix<Index>(length, problems.count());
  const svm::Solutions out{coef.view, fitted.view, intercept.view, gap.view, n_iter.view};
  without_gil(
      threads,
      [&](Context& context) { svm::solve(context, rows, function, problems, path, settings, out); },
      progress);
  return py::make_tuple(coef.array, fitted.array, intercept.array, gap.array, n_iter.array);
}

py::array bind_values(py::handle X, const py::tuple& kernel, py::handle rows, py::handle columns,
                      int threads) {
  const svm::Kernel function = as_kernel(kernel);
  const svm::Rows points = as_double_rows(X, "X");
  const auto down = as_indices<Index>(rows, "rows", svm::count_rows(points));
  const auto across = as_indices<Index>(columns, "columns", svm::count_rows(points));
  const auto out = new_matrix<double>(std::ssize(down), std::ssize(across));
  without_gil(threads, [&](Context& context) {
    const auto vectors = svm::make_vectors<double>(context, points, function);
    svm::fill_matrix<double>(context, *vectors, down, across, out.view);
  });
  return out.array;
}

py::array bind_decide(py::handle vectors, const py::tuple& kernel, py::handle coef,
                      py::handle group_sizes, py::handle intercept, py::handle queries,
                      bool signs_only, int threads) {
  svm::Machine machine{};
  machine.kernel = as_kernel(kernel);
  machine.coef = as_matrix<const double>(coef, "dual_coef_");
  const Index classes = machine.coef.rows + 1, n_vectors = machine.coef.cols;
  require(classes >= 2 && classes < Index{1} << 31, "dual_coef_ has the wrong shape.");
  const Index pairs = classes * (classes - 1) / 2;
  machine.intercept = as_span<const double>(intercept, "intercept_", pairs);
  const auto sizes = machine.group_sizes = as_span<const std::int32_t>(group_sizes, "n_support_");
  require(std::ssize(sizes) <= classes &&
              std::ranges::all_of(sizes, [](int n) { return n >= 0; }) &&
              std::accumulate(sizes.begin(), sizes.end(), Index{0}) == n_vectors,
          "The model's internal representation was altered: n_support_ does not fit dual_coef_.");

  svm::Rows rows;
  if (machine.kernel.kind == svm::KernelKind::precomputed) {
    rows = as_matrix<const double>(queries, "X", kAnySize, n_vectors);
  } else {
    machine.vectors = as_double_rows(vectors, "support_vectors_", n_vectors);
    const Index width = std::visit([](const auto& view) { return view.cols; }, machine.vectors);
    rows = as_double_rows(queries, "X", kAnySize, width);
    require(rows.index() == machine.vectors.index(), "X and the model differ in being sparse.");
  }
  const auto out = new_matrix<double>(svm::count_rows(rows), pairs);
  without_gil(threads,
              [&](Context& context) { svm::decide(context, machine, rows, signs_only, out.view); });
  return out.array;
}

// From a value for each pair of classes to one for each class.
template <auto kReduce>
py::array bind_pairs(py::handle by_pair, int classes, int threads) {
  require(classes >= 2, "A pair needs two classes.");
  const Index pairs = Index{classes} * (classes - 1) / 2;
  const auto values = as_matrix<const double>(by_pair, "the pairs' values", kAnySize, pairs);
  const auto out = new_matrix<double>(values.rows, classes);
  without_gil(threads, [&](Context& context) { kReduce(context, values, out.view); });
  return out.array;
}

}  // namespace

void register_svm(py::module_ module) {
  module.def("solve", bind_solve, "X"_a, "kernel"_a, "duals"_a, "scales"_a, "options"_a,
             "threads"_a, "progress"_a);
  module.def("values", bind_values, "X"_a, "kernel"_a, "rows"_a, "columns"_a, "threads"_a);
  module.def("decide", bind_decide, "vectors"_a, "kernel"_a, "coef"_a, "group_sizes"_a,
             "intercept"_a, "queries"_a, "signs_only"_a, "threads"_a);
  module.def("tally", bind_pairs<svm::tally>, "decisions"_a, "n_classes"_a, "threads"_a);
  module.def("couple", bind_pairs<svm::couple>, "wins"_a, "n_classes"_a, "threads"_a);
}

}  // namespace nearplane::bindings
