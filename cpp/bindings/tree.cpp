#include <limits>
#include <string>

#include "bindings/areas.hpp"
#include "bindings/call.hpp"
#include "bindings/convert.hpp"
#include "bindings/matches.hpp"
#include "neighbors/tree_builder.hpp"
#include "neighbors/tree_search.hpp"
#include "neighbors/votes.hpp"

namespace nearplane::bindings {
namespace {

using namespace neighbors;

template <class T>
TreePoints<T> as_points(py::handle columns, py::handle rows) {
  using Row = std::remove_pointer_t<decltype(TreePoints<T>::rows)>;
  const auto matrix = as_matrix<T>(columns, "columns");
  const auto order = as_span<Row>(rows, "rows");
  const Index size = std::ssize(order);
  require_intact(matrix.rows > 0 && size > 0 && size <= std::numeric_limits<std::int32_t>::max() &&
                 matrix.cols >= size + kColumnPadding);
  return {matrix, order.data(), size};
}

py::tuple bind_build(py::handle X, Index leaf_size, py::handle columns, py::handle rows,
                     int threads) {
  return with_float_type(X, [&]<class T>(T) -> py::tuple {
    const auto points = as_points<T>(columns, rows);
    const auto input = as_matrix<const T>(X, "X", points.size, points.columns.rows);
    require(leaf_size > 0, "leaf_size must be positive.");
    const auto children = without_gil(
        threads, [&](Context& context) { return arrange_tree(context, input, leaf_size, points); });
    const Index n_nodes = std::ssize(children) / kFanout;
    const auto pairs = new_matrix<std::int32_t>(n_nodes, 2 * kFanout);
    const auto boxes = new_matrix<double>(n_nodes, input.cols * 2 * kFanout);
    std::ranges::copy(children, reinterpret_cast<Child*>(pairs.view.data));
    without_gil(threads, [&](Context& context) {
      bound_tree<T>(context, points.columns, children, boxes.view.data);
    });
    return py::make_tuple(pairs.array, boxes.array);
  });
}

// Calls visit(TreeSearch<T>), for the Tree of _backend/contract/tree.py.
template <class Visit>
auto with_search(py::handle tree, py::handle queries, const Visit& visit) {
  return with_float_type(tree.attr("columns"), [&]<class T>(T) {
    const auto points = as_points<const T>(tree.attr("columns"), tree.attr("rows"));
    const Index features = points.columns.rows;
    const auto pairs =
        as_matrix<const std::int32_t>(tree.attr("children"), "children", kAnySize, 2 * kFanout);
    const auto boxes =
        as_matrix<const double>(tree.attr("boxes"), "boxes", pairs.rows, features * 2 * kFanout);
    const TreeNodes nodes{reinterpret_cast<const Child*>(pairs.data), boxes.data, pairs.rows,
                          features};
    const auto metric = metric_named(tree.attr("metric").cast<std::string>(),
                                     tree.attr("p").cast<double>(), features);
    const Index n_scales = std::holds_alternative<Cosine>(metric) ? points.columns.cols : 0;
    const auto scales = as_span<const double>(tree.attr("scales"), "scales", n_scales);
    TreeSearch<T> search{
        {points, nodes, tree.attr("leaf_size").cast<Index>(), scales.data()}, metric, {}};
    with_float_type(queries, [&]<class Q>(Q) {
      search.queries = as_matrix<const Q>(queries, "queries", kAnySize, features);
    });
    return visit(search);
  });
}

Index bind_nearest(py::handle tree, py::handle queries, py::handle distances, py::handle indices,
                   int threads) {
  return with_search(tree, queries, [&](const auto& search) {
    const auto found = as_matrix<Index>(indices, "indices", search.n_queries());
    const auto lengths = as_matrix<double>(distances, "distances", found.rows, found.cols);
    require(found.cols > 0 && found.cols <= search.tree.points.size, "k is out of range.");
    return without_gil(
        threads, [&](Context& context) { return tree_nearest(context, search, lengths, found); });
  });
}

RaggedNeighbors as_ragged(py::handle offsets, py::handle indices, py::handle distances) {
  const auto rows = as_span<Index>(indices, "indices");
  return {as_offsets(offsets, "offsets", std::ssize(rows)), rows.data(),
          as_span<double>(distances, "distances", std::ssize(rows)).data()};
}

py::tuple bind_within(py::handle tree, py::handle queries, py::handle radii, int threads) {
  py::tuple arrays;
  const MakeRagged allocate = make_matches_in(arrays);
  with_search(tree, queries, [&](const auto& search) {
    const auto limits = as_span<const double>(radii, "radii", search.n_queries());
    without_gil(threads, [&](Context& context) { tree_within(context, search, limits, allocate); });
  });
  return arrays;
}

void bind_sort_by_distance(py::handle offsets, py::handle indices, py::handle distances,
                           int threads) {
  const auto matches = as_ragged(offsets, indices, distances);
  without_gil(threads, [&](Context& context) { sort_by_distance(context, matches); });
}

py::array bind_count_within(py::handle tree, py::handle queries, py::handle radii, int threads) {
  return with_search(tree, queries, [&](const auto& search) {
    const auto limits = as_span<const double>(radii, "radii", search.n_queries());
    const auto counts = new_vector<Index>(search.n_queries());
    without_gil(threads,
                [&](Context& context) { tree_count_within(context, search, limits, counts.view); });
    return counts.array;
  });
}

Ballots as_ballots(py::handle ballots, Index n_rows) {
  const auto indices = as_matrix<const Index>(ballots.attr("indices"), "indices");
  const auto k = ballots.attr("k").cast<Index>();
  require(k > 0 && k <= indices.cols, "k is out of range.");
  const auto per_neighbor = [&](const char* name) -> const double* {
    const py::object array = ballots.attr(name);
    if (array.is_none()) return nullptr;
    return as_matrix<const double>(array, name, indices.rows, indices.cols).data;
  };
  const auto weights =
      as_optional_span<const double>(ballots.attr("row_weights"), "row_weights", n_rows);
  return {indices, k, per_neighbor("distances"), per_neighbor("strengths"), weights.data(), n_rows};
}

py::array bind_winning_classes(py::handle ballots, py::handle labels, Index n_classes,
                               int threads) {
  const auto codes = as_span<const std::int32_t>(labels, "labels");
  const Ballots votes = as_ballots(ballots, std::ssize(codes));
  const auto winners = new_vector<Index>(votes.indices.rows);
  without_gil(threads, [&](Context& context) {
    winning_classes(context, votes, codes.data(), n_classes, winners.view);
  });
  return winners.array;
}

py::array bind_class_shares(py::handle ballots, py::handle labels, Index n_classes, int threads) {
  const auto codes = as_span<const std::int32_t>(labels, "labels");
  const Ballots votes = as_ballots(ballots, std::ssize(codes));
  const auto shares = new_matrix<double>(votes.indices.rows, n_classes);
  without_gil(threads,
              [&](Context& context) { class_shares(context, votes, codes.data(), shares.view); });
  return shares.array;
}

py::array bind_mean_targets(py::handle ballots, py::handle targets, int threads) {
  const auto values = as_matrix<const double>(targets, "targets");
  const Ballots votes = as_ballots(ballots, values.rows);
  const auto means = new_matrix<double>(votes.indices.rows, values.cols);
  without_gil(threads, [&](Context& context) { mean_targets(context, votes, values, means.view); });
  return means.array;
}

}  // namespace

void register_tree(py::module_ module) {
  module.def("build", bind_build, "X"_a, "leaf_size"_a, "columns"_a, "rows"_a, "threads"_a);
  module.def("nearest", bind_nearest, "tree"_a, "queries"_a, "distances"_a, "indices"_a,
             "threads"_a);
  module.def("within", bind_within, "tree"_a, "queries"_a, "radii"_a, "threads"_a);
  module.def("sort_by_distance", bind_sort_by_distance, "offsets"_a, "indices"_a, "distances"_a,
             "threads"_a);
  module.def("count_within", bind_count_within, "tree"_a, "queries"_a, "radii"_a, "threads"_a);
  module.def("winning_classes", bind_winning_classes, "ballots"_a, "labels"_a, "n_classes"_a,
             "threads"_a);
  module.def("class_shares", bind_class_shares, "ballots"_a, "labels"_a, "n_classes"_a,
             "threads"_a);
  module.def("mean_targets", bind_mean_targets, "ballots"_a, "targets"_a, "threads"_a);
}

}  // namespace nearplane::bindings
