#include <optional>
#include <string>

#include "bindings/areas.hpp"
#include "bindings/call.hpp"
#include "bindings/convert.hpp"
#include "bindings/matches.hpp"
#include "neighbors/cell_sums.hpp"
#include "neighbors/given_distances.hpp"
#include "neighbors/scan/copies.hpp"
#include "neighbors/scan/dense_search.hpp"
#include "neighbors/scan/measure.hpp"
#include "neighbors/scan/sparse_search.hpp"
#include "simd/missing_value_kernels.hpp"

namespace nearplane::bindings {
namespace {

using namespace neighbors;

DenseRows as_dense_rows(py::handle rows, const char* name, Index cols = kAnySize) {
  const DenseRows dense = with_float_type(
      rows, [&]<class T>(T) { return DenseRows(as_matrix<const T>(rows, name, kAnySize, cols)); });
  if (dense.cols == 0) throw_invalid(name, "has no columns");
  return dense;
}

AnyMetric as_metric(py::handle table, Index cols) {
  return metric_named(table.attr("metric").cast<std::string>(), table.attr("p").cast<double>(),
                      cols);
}

RowList as_row_list(py::handle table, Index n_rows, const AnyMetric& metric) {
  require(n_rows > 0, "rows is empty.");
  return {n_rows, as_optional_span<const Index>(table.attr("order"), "order"),
          as_optional_span<const Index>(table.attr("next_copy"), "next_copy", n_rows),
          std::holds_alternative<Cosine>(metric)
              ? as_span<const double>(table.attr("scales"), "scales", n_rows)
              : std::span<const double>()};
}

DenseIndex as_uncoded_index(py::handle table) {
  const DenseRows rows = as_dense_rows(table.attr("rows"), "rows");
  const AnyMetric metric = as_metric(table, rows.cols);
  return {metric, rows, as_row_list(table, rows.rows, metric), std::nullopt};
}

Coding as_coding(py::handle name, const DenseIndex& index) {
  const Coding coding = coding_named(name.cast<std::string>());
  require(coding == Coding::rounded
              ? sums_squares(index.metric) && index.rows.cols <= kMaxRoundedCols
              : std::holds_alternative<Hamming>(index.metric),
          "The coding does not suit the metric or the number of columns.");
  return coding;
}

Grid as_grid(py::handle origin, double step, Index cols) {
  require(step >= 1e-300 && step <= 1e300, "step is out of range.");
  return {as_span<const double>(origin, "origin", cols).data(), step, cols};
}

DenseIndex as_dense_index(py::handle table) {
  DenseIndex index = as_uncoded_index(table);
  const py::object codes = table.attr("codes");
  if (codes.is_none()) return index;
  const Coding coding = as_coding(codes.attr("coding"), index);
  const Index n_rows = padded_rows(index.list.size());
  const Index n_words = n_rows * words_in_row(coding, index.rows.cols);
  index.codes = {
      coding, as_grid(codes.attr("origin"), codes.attr("step").cast<double>(), index.rows.cols),
      as_span<const std::int32_t>(codes.attr("words"), "words", n_words).data(),
      as_span<const std::int32_t>(codes.attr("squared_norms"), "squared_norms", n_rows).data(),
      codes.attr("error").cast<double>()};
  require(index.codes->error >= 0, "error is negative.");
  return index;
}

std::optional<Probes> as_probes(py::handle probes, Index n_positions, Index n_queries) {
  if (probes.is_none()) return std::nullopt;
  const auto cell_offsets = as_offsets(probes.attr("cell_offsets"), "cell_offsets", n_positions);
  const auto cells = as_indices<Index>(probes.attr("cells"), "cells", std::ssize(cell_offsets) - 1);
  const auto query_offsets =
      as_offsets(probes.attr("query_offsets"), "query_offsets", std::ssize(cells), n_queries + 1);
  return Probes{cell_offsets, query_offsets, cells};
}

void answer(py::handle table, py::handle queries, Index n_queries, py::handle probes,
            Answers& answers, int threads) {
  const py::object rows = table.attr("rows");
  if (py::isinstance<py::array>(rows)) {
    const DenseIndex index = as_dense_index(table);
    const DenseRows dense = as_dense_rows(queries, "queries", index.rows.cols);
    require(dense.rows == n_queries, "queries has the wrong shape.");
    const auto plan = as_probes(probes, index.list.size(), n_queries);
    return without_gil(threads,
                       [&](Context& context) { search(context, index, dense, plan, answers); });
  }
  require(probes.is_none(), "Sparse rows cannot be probed.");
  with_float_type(rows.attr("values"), [&]<class T>(T) {
    const Csr<T> csr = as_csr<T>(rows, "rows");
    const AnyMetric metric = as_metric(table, csr.cols);
    const SparseIndex<T> index{metric, csr, as_row_list(table, csr.rows, metric)};
    const auto sparse = as_csr<double>(queries, "queries", n_queries, csr.cols);
    without_gil(threads, [&](Context& context) { search(context, index, sparse, answers); });
  });
}

Answers as_answers(py::handle distances, py::handle indices) {
  const auto found = as_matrix<Index>(indices, "indices");
  require(found.cols > 0, "indices has no columns.");
  return {as_matrix<double>(distances, "distances", found.rows, found.cols), found};
}

void bind_nearest(py::handle table, py::handle queries, py::handle probes, py::handle distances,
                  py::handle indices, int threads) {
  Answers answers = as_answers(distances, indices);
  answer(table, queries, py::len(indices), probes, answers, threads);
}

py::tuple bind_count_work(py::handle table, py::handle queries, Index k) {
  const DenseIndex index = as_dense_index(table);
  const DenseRows dense = as_dense_rows(queries, "queries", index.rows.cols);
  const auto distances = new_matrix<double>(dense.rows, k);
  const auto indices = new_matrix<Index>(dense.rows, k);
  Answers answers = as_answers(distances.array, indices.array);
  // On more threads the routes taken would depend on their timing.
  const Work work = without_gil(
      1, [&](Context& context) { return search(context, index, dense, std::nullopt, answers); });
  return py::make_tuple(work.coded, work.single, work.full, work.listed, work.measured);
}

void bind_select_nearest(py::handle matrix, py::handle distances, py::handle indices, int threads) {
  Answers answers = as_answers(distances, indices);
  with_float_type(matrix, [&]<class T>(T) {
    const auto given = as_matrix<const T>(matrix, "matrix", py::len(indices));
    require(answers.k() <= given.cols, "k is out of range.");
    without_gil(threads, [&](Context& context) { select_nearest(context, given, answers); });
  });
}

py::array bind_nan_squares(py::handle queries, py::handle rows) {
  const auto asked = as_matrix<const double>(queries, "queries");
  const auto stored = as_matrix<const double>(rows, "rows", kAnySize, asked.cols);
  const auto sums = new_matrix<double>(asked.rows, stored.rows);
  without_gil(1, [&](Context&) {
    simd::kernels<MissingValueKernels>().scaled_squares(asked, stored, sums.view);
  });
  return sums.array;
}

py::tuple bind_within(py::handle table, py::handle queries, py::handle radii, int threads) {
  const auto limits = as_span<const double>(radii, "radii");
  Answers answers(limits);
  answer(table, queries, std::ssize(limits), py::none(), answers, threads);
  py::tuple arrays;
  const MakeRagged allocate = make_matches_in(arrays);
  without_gil(threads, [&](Context& context) { answers.move_matches(context, allocate); });
  return arrays;
}

py::array bind_inverse_norms(py::handle rows, int threads) {
  return with_rows(rows, "rows", [&]<class Rows>(const Rows& view) {
    require(view.cols > 0, "rows has no columns.");
    const auto scales = new_vector<double>(view.rows);
    without_gil(threads, [&](Context& context) {
      if constexpr (std::is_same_v<Rows, Csr<typename Rows::Value>>) {
        inverse_norms(context, view, scales.view);
      } else {
        inverse_norms(context, DenseRows(view), scales.view);
      }
    });
    return scales.array;
  });
}

py::object bind_find_copies(py::handle rows, int threads) {
  Copies copies = with_rows(rows, "rows", [&](const auto& view) {
    return without_gil(threads, [&](Context& context) {
      return find_copies(context, view.rows, [&](Index i) { return row_bytes(view, i); });
    });
  });
  if (copies.distinct.empty()) return py::none();
  return py::make_tuple(to_array(std::move(copies.distinct)),
                        to_array(std::move(copies.next_copy)));
}

// Unlike a Buffer, an array of NumPy's gets huge pages, which halves the time to fill it.
Output<std::span<std::int32_t>> new_aligned_words(Index size) {
  const auto padded = new_vector<std::int32_t>(size + kPanelRows);
  const auto address = reinterpret_cast<std::uintptr_t>(padded.view.data());
  const auto view = padded.view.subspan(-address % 64 / sizeof(std::int32_t), size);
  return {py::array(size, view.data(), padded.array), view};
}

py::object bind_encode(py::handle table, py::handle coding_name, py::handle origin, double step,
                       int threads) {
  const DenseIndex index = as_uncoded_index(table);
  const Coding coding = as_coding(coding_name, index);
  const Grid grid = as_grid(origin, step, index.rows.cols);
  const Index n_rows = padded_rows(index.list.size());
  const auto words = new_aligned_words(n_rows * words_in_row(coding, grid.cols));
  const auto norms = new_aligned_words(n_rows);
  const auto error = without_gil(threads, [&](Context& context) {
    return encode_rows(context, index.rows, index.list, coding, grid, words.view, norms.view);
  });
  if (!error) return py::none();
  return py::make_tuple(words.array, norms.array, *error);
}

py::array bind_cell_sums(py::handle rows, py::handle order, py::handle offsets, py::handle factors,
                         int threads) {
  return with_float_type(rows, [&]<class T>(T) {
    const auto matrix = as_matrix<const T>(rows, "rows");
    const auto members = as_indices<Index>(order, "order", matrix.rows);
    const auto starts = as_offsets(offsets, "offsets", std::ssize(members));
    const auto weights = as_span<const double>(factors, "factors", matrix.rows);
    const auto sums = new_matrix<double>(std::ssize(starts) - 1, matrix.cols);
    without_gil(threads, [&](Context& context) {
      cell_sums(context, matrix, members, starts, weights, sums.view);
    });
    return sums.array;
  });
}

}  // namespace

void register_scan(py::module_ module) {
  module.def("cell_sums", bind_cell_sums, "rows"_a, "order"_a, "offsets"_a, "factors"_a,
             "threads"_a);
  module.def("count_work", bind_count_work, "table"_a, "queries"_a, "k"_a);
  module.def("nan_squares", bind_nan_squares, "queries"_a, "rows"_a);
  module.def("select_nearest", bind_select_nearest, "matrix"_a, "distances"_a, "indices"_a,
             "threads"_a);
  module.def("encode", bind_encode, "table"_a, "coding"_a, "origin"_a, "step"_a, "threads"_a);
  module.def("find_copies", bind_find_copies, "rows"_a, "threads"_a);
  module.def("inverse_norms", bind_inverse_norms, "rows"_a, "threads"_a);
  module.def("nearest", bind_nearest, "table"_a, "queries"_a, "probes"_a, "distances"_a,
             "indices"_a, "threads"_a);
  module.def("within", bind_within, "table"_a, "queries"_a, "radii"_a, "threads"_a);
}

}  // namespace nearplane::bindings
