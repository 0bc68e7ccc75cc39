#include "linear/perceptron.hpp"

#include "bindings/areas.hpp"
#include "bindings/call.hpp"
#include "bindings/convert.hpp"

namespace nearplane::bindings {
namespace {

PerceptronProblem as_problem(py::handle from, Index n_rows) {
  PerceptronProblem problem;
  problem.rule = {as_optional_span<const double>(from.attr("sample_weight"), "weights", n_rows),
                  from.attr("fit_intercept").cast<bool>(), from.attr("decay").cast<double>(),
                  from.attr("l1_rate").cast<double>()};
  problem.labels = as_span<const std::int32_t>(from.attr("labels"), "labels", n_rows);
  if (!from.attr("subset").is_none()) {
    problem.subset = as_indices<Index>(from.attr("subset"), "subset", n_rows);
    require(!problem.subset.empty(), "subset is empty.");
  }
  problem.positive_labels = as_span<const std::int32_t>(from.attr("positive_labels"), "labels");
  problem.step_sizes = as_matrix<const double>(from.attr("step_sizes"), "step_sizes",
                                               std::ssize(problem.positive_labels), 2);
  if (!from.attr("seed").is_none()) problem.seed = from.attr("seed").cast<std::uint64_t>();
  problem.stop_when_clean = from.attr("stop_when_clean").cast<bool>();
  return problem;
}

PerceptronState as_state(py::handle from, Index n_learners, Index width) {
  const auto matrix = [&](const char* name) {
    return as_matrix<double>(from.attr(name), name, n_learners, width + 1);
  };
  const auto optional = [&](const char* name) {
    return from.attr(name).is_none() ? Matrix<double>{} : matrix(name);
  };
  return {matrix("weights"),
          optional("timed_updates"),
          optional("longest_run"),
          optional("l1_paid"),
          as_span<Index>(from.attr("n_steps"), "n_steps", n_learners),
          as_span<Index>(from.attr("updates_left"), "updates_left", n_learners),
          as_span<bool>(from.attr("active"), "active", n_learners)};
}

py::tuple bind_run_epochs(py::handle X, py::handle problem_tuple, py::handle state_tuple,
                          Index first_epoch, Index n_epochs, int threads) {
  return with_rows(X, "X", [&](const auto& rows) -> py::tuple {
    const PerceptronProblem problem = as_problem(problem_tuple, rows.rows);
    const PerceptronState state = as_state(state_tuple, problem.step_sizes.rows, rows.cols);
    const auto mistakes = new_matrix<Index>(state.weights.rows, n_epochs);
    const auto losses = new_matrix<double>(state.weights.rows, n_epochs);
    without_gil(threads, [&](Context& context) {
      run_epochs(context, rows, problem, state, {first_epoch, mistakes.view, losses.view});
    });
    return py::make_tuple(mistakes.array, losses.array);
  });
}

}  // namespace

void register_perceptron(py::module_ module) {
  module.def("run_epochs", bind_run_epochs, "X"_a, "problem"_a, "state"_a, "first_epoch"_a,
             "n_epochs"_a, "threads"_a);
}

}  // namespace nearplane::bindings
