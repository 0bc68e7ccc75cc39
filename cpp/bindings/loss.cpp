#include <vector>

#include "bindings/areas.hpp"
#include "bindings/call.hpp"
#include "bindings/convert.hpp"
#include "linear/dual_descent.hpp"
#include "linear/finite_newton.hpp"
#include "linear/l1_descent.hpp"
#include "linear/logistic_dual.hpp"
#include "linear/loss_pass.hpp"
#include "linear/softmax.hpp"

namespace nearplane::bindings {
namespace {

Matrix<const double> as_coefficients(py::handle object, const char* name, Index rows, Index cols) {
  const auto matrix = as_matrix<const double>(object, name, rows, cols);
  if (matrix.size() == 0) throw_invalid(name, "is empty");
  return matrix;
}

// Runs a pass over the listed rows, or over all for None, and returns the loss and the sums.
template <class Rows>
std::pair<double, py::array> sum_rows(const Rows& X, py::handle shift, py::handle rows, Pass pass,
                                      Matrix<const double> coef, int threads) {
  const auto shifts = as_span<const double>(shift, "shift", X.cols);
  Index count = X.rows;
  if (!rows.is_none()) {
    const auto listed = as_indices<Index>(rows, "rows", X.rows);
    pass.rows = listed.data();
    count = std::ssize(listed);
  }
  const auto sums = new_matrix<double>(X.cols + 1, pass.n_scores);
  const double loss = without_gil(threads, [&](Context& context) {
    return run_pass(context, X, shifts, pass, count, coef, sums.view);
  });
  return {loss, sums.array};
}

py::tuple bind_evaluate(py::handle X, py::handle shift, py::handle coef, int loss, double smoothing,
                        py::handle labels, py::handle weights, int threads) {
  require(loss >= 0 && loss <= static_cast<int>(Link::smooth_hinge), "loss is unknown.");
  const auto link = static_cast<Link>(loss);
  return with_rows(X, "X", [&](const auto& view) -> py::tuple {
    const auto matrix =
        as_coefficients(coef, "coef", view.cols + 1, link == Link::softmax ? kAnySize : 1);
    const auto curvature = new_matrix<double>(matrix.cols, view.rows);
    const Pass pass{.link = link,
                    .n_scores = matrix.cols,
                    .smoothing = smoothing,
                    .labels = as_span<const std::int32_t>(labels, "labels", view.rows).data(),
                    .weights = as_optional_span<const double>(weights, "weights", view.rows).data(),
                    .written = curvature.view.data};
    const auto [value, gradient] = sum_rows(view, shift, py::none(), pass, matrix, threads);
    return py::make_tuple(value, gradient, curvature.array);
  });
}

py::array bind_hessian_product(py::handle X, py::handle shift, py::handle vector, py::handle rows,
                               py::handle weights, py::handle probabilities, int threads) {
  const bool softmax = !probabilities.is_none();
  return with_rows(X, "X", [&](const auto& view) {
    const auto matrix = as_coefficients(vector, "vector", view.cols + 1, softmax ? kAnySize : 1);
    Pass pass{.link = softmax ? Link::softmax_product : Link::scale,
              .n_scores = matrix.cols,
              .weights = as_span<const double>(weights, "weights", view.rows).data()};
    if (softmax) {
      pass.given = as_coefficients(probabilities, "probabilities", matrix.cols, view.rows).data;
    }
    return sum_rows(view, shift, rows, pass, matrix, threads).second;
  });
}

py::array bind_column_sums(py::handle X, py::handle shift, py::handle rows, py::handle weights,
                           bool squared, int threads) {
  return with_rows(X, "X", [&](const auto& view) {
    const auto given = as_coefficients(weights, "weights", kAnySize, view.rows);
    const Pass pass{
        .link = Link::only_sum, .n_scores = given.rows, .squared = squared, .given = given.data};
    return sum_rows(view, shift, rows, pass, {}, threads).second;
  });
}

py::array bind_row_norms(py::handle X, py::handle shift, py::handle scales, int threads) {
  return with_rows(X, "X", [&](const auto& view) {
    const auto shifts = as_span<const double>(shift, "shift", view.cols);
    const auto coef = as_coefficients(scales, "scales", view.cols + 1, kAnySize);
    const auto norms = new_matrix<double>(coef.cols, view.rows);
    const Pass pass{.link = Link::only_score,
                    .n_scores = coef.cols,
                    .squared = true,
                    .written = norms.view.data};
    without_gil(threads, [&](Context& context) {
      run_pass(context, view, shifts, pass, view.rows, coef, {});
    });
    return norms.array;
  });
}

py::array bind_precondition(py::handle residual, py::handle means, py::handle inverse,
                            int threads) {
  const auto view = as_coefficients(residual, "residual", kAnySize, kAnySize);
  const auto mean_view = as_coefficients(means, "means", view.rows, view.cols);
  const auto inverse_view = as_coefficients(inverse, "inverse", view.rows, view.cols);
  const auto result = new_matrix<double>(view.rows, view.cols);
  without_gil(threads, [&](Context& context) {
    precondition(context, view, mean_view, inverse_view, result.view);
  });
  return result.array;
}

py::array bind_probabilities(py::handle scores, bool logarithm, int threads) {
  const auto view = as_coefficients(scores, "scores", kAnySize, kAnySize);
  const auto result = new_matrix<double>(view.rows, std::max(view.cols, Index{2}));
  without_gil(threads,
              [&](Context& context) { probabilities(context, view, logarithm, result.view); });
  return result.array;
}

py::tuple bind_descend_l1(py::handle model, py::handle order, py::handle coef, double least_gain,
                          Index sweeps) {
  const auto columns = as_csr<double>(model.attr("columns"), "columns");
  const auto gradient = as_coefficients(model.attr("gradient"), "gradient", columns.rows, kAnySize);
  const py::object probabilities = model.attr("probabilities");
  const QuadraticModel view{
      columns,
      as_span<const double>(model.attr("weights"), "weights", columns.cols),
      probabilities.is_none()
          ? Matrix<const double>()
          : as_coefficients(probabilities, "probabilities", gradient.cols, columns.cols),
      gradient,
      as_span<const double>(model.attr("l1"), "l1", columns.rows),
      as_span<const double>(model.attr("l2"), "l2", columns.rows)};
  const auto coordinates = as_indices<Index>(order, "order", gradient.size());
  const auto coef_view = as_matrix<double>(coef, "coef", gradient.rows, gradient.cols);
  const L1Summary summary = without_gil(1, [&](Context& context) {
    return descend_l1(context, view, coordinates, {least_gain, sweeps}, coef_view);
  });
  return py::make_tuple(summary.decrease, summary.converged);
}

py::tuple bind_descend_quadratic(py::handle hessian, py::handle gradient, py::handle l1,
                                 py::handle order, py::handle coef, double least_gain,
                                 Index sweeps) {
  const auto values = as_span<double>(coef, "coef");
  const Index size = std::ssize(values);
  const auto matrix = as_coefficients(hessian, "hessian", size, size);
  const auto slopes = as_span<double>(gradient, "gradient", size);
  const auto strengths = as_span<const double>(l1, "l1", size);
  const auto coordinates = as_indices<Index>(order, "order", size);
  const L1Summary summary = without_gil(1, [&](Context& context) {
    return descend_quadratic(context, matrix, slopes, strengths, coordinates, {least_gain, sweeps},
                             values);
  });
  return py::make_tuple(summary.decrease, summary.converged);
}

template <class Summary, class T>
py::array column_of(const std::vector<Summary>& summaries, T Summary::* field) {
  const auto column = new_vector<T>(std::ssize(summaries));
  for (std::size_t k = 0; k < summaries.size(); ++k) column.view[k] = summaries[k].*field;
  return column.array;
}

py::tuple bind_descend_dual(py::handle X, py::handle shift, py::handle problem, double tol,
                            Index max_epochs, int threads) {
  return with_rows(X, "X", [&](const auto& view) -> py::tuple {
    const auto shifts = as_span<const double>(shift, "shift", view.cols);
    const DualProblem dual{
        as_span<const std::int32_t>(problem.attr("labels"), "labels", view.rows),
        as_span<const std::int32_t>(problem.attr("positives"), "positives"),
        as_coefficients(problem.attr("costs"), "costs", kAnySize, view.rows),
        as_span<const double>(problem.attr("squared_norms"), "squared_norms", view.rows),
        problem.attr("squared").cast<bool>(),
        problem.attr("intercept_step").cast<double>()};
    const Index count = std::ssize(dual.positives);
    require(dual.costs.rows == 1 || dual.costs.rows == count, "costs has the wrong shape.");
    const auto coef = new_matrix<double>(count, view.cols + 1);
    std::vector<DualSummary> summaries(count);
    without_gil(threads, [&](Context& context) {
      descend_dual(context, view, shifts, dual, {tol, max_epochs}, coef.view, summaries);
    });
    return py::make_tuple(coef.array, column_of(summaries, &DualSummary::epochs),
                          column_of(summaries, &DualSummary::relative_gap));
  });
}

py::tuple bind_finite_newton(py::handle X, py::handle shift, py::handle problem, py::handle coef,
                             double tol, Index max_steps, int threads) {
  return with_float_type(X, [&]<class T>(T) -> py::tuple {
    const auto view = as_matrix<const T>(X, "X");
    const auto shifts = as_span<const double>(shift, "shift", view.cols);
    const HingeProblem hinge{
        as_span<const std::int32_t>(problem.attr("labels"), "labels", view.rows),
        as_span<const std::int32_t>(problem.attr("positives"), "positives"),
        as_coefficients(problem.attr("costs"), "costs", kAnySize, view.rows),
        problem.attr("fit_intercept").cast<bool>(), problem.attr("l1").cast<bool>()};
    const Index count = std::ssize(hinge.positives);
    require(hinge.costs.rows == 1 || hinge.costs.rows == count, "costs has the wrong shape.");
    const auto coef_view = as_matrix<double>(coef, "coef", count, view.cols + 1);
    std::vector<NewtonSummary> summaries(count);
    without_gil(threads, [&](Context& context) {
      finite_newton(context, view, shifts, hinge, {tol, max_steps}, coef_view, summaries);
    });
    return py::make_tuple(column_of(summaries, &NewtonSummary::steps),
                          column_of(summaries, &NewtonSummary::relative_gap));
  });
}

py::tuple bind_ascend_logistic(py::handle X, py::handle problem, double tol, Index max_epochs) {
  return with_float_type(X.attr("values"), [&]<class T>(T) -> py::tuple {
    const Csr<T> view = as_csr<T>(X, "X");
    const auto n_classes = problem.attr("n_classes").cast<Index>();
    require(n_classes >= 2, "n_classes is below 2.");
    const LogisticProblem dual{
        as_indices<std::int32_t>(problem.attr("labels"), "labels", n_classes, view.rows),
        as_span<const double>(problem.attr("costs"), "costs", view.rows),
        as_span<const double>(problem.attr("squared_norms"), "squared_norms", view.rows),
        problem.attr("intercept_step").cast<double>()};
    const auto coef = new_matrix<double>(view.cols + 1, n_classes == 2 ? 1 : n_classes);
    const DualSummary summary = without_gil(1, [&](Context& context) {
      return ascend_logistic(context, view, dual, {tol, max_epochs}, coef.view);
    });
    return py::make_tuple(coef.array, summary.epochs, summary.relative_gap);
  });
}

}  // namespace

void register_loss(py::module_ module) {
  module.def("evaluate", bind_evaluate, "X"_a, "shift"_a, "coef"_a, "loss"_a, "smoothing"_a,
             "labels"_a, "weights"_a, "threads"_a);
  module.def("hessian_product", bind_hessian_product, "X"_a, "shift"_a, "vector"_a, "rows"_a,
             "weights"_a, "probabilities"_a, "threads"_a);
  module.def("column_sums", bind_column_sums, "X"_a, "shift"_a, "rows"_a, "weights"_a, "squared"_a,
             "threads"_a);
  module.def("row_norms", bind_row_norms, "X"_a, "shift"_a, "scales"_a, "threads"_a);
  module.def("precondition", bind_precondition, "residual"_a, "means"_a, "inverse"_a, "threads"_a);
  module.def("probabilities", bind_probabilities, "scores"_a, "logarithm"_a, "threads"_a);
  module.def("descend_l1", bind_descend_l1, "model"_a, "order"_a, "coef"_a, "least_gain"_a,
             "sweeps"_a);
  module.def("descend_quadratic", bind_descend_quadratic, "hessian"_a, "gradient"_a, "l1"_a,
             "order"_a, "coef"_a, "least_gain"_a, "sweeps"_a);
  module.def("ascend_logistic", bind_ascend_logistic, "X"_a, "problem"_a, "tol"_a, "max_epochs"_a);
  module.def("finite_newton", bind_finite_newton, "X"_a, "shift"_a, "problem"_a, "coef"_a, "tol"_a,
             "max_steps"_a, "threads"_a);
  module.def("descend_dual", bind_descend_dual, "X"_a, "shift"_a, "problem"_a, "tol"_a,
             "max_epochs"_a, "threads"_a);
}

}  // namespace nearplane::bindings
