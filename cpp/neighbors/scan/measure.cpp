#include "neighbors/scan/measure.hpp"

#include <algorithm>
#include <vector>

#include "simd/scan_kernels.hpp"

namespace nearplane::neighbors {
namespace {

// Rows whose sums one kernel call forms side by side.
template <class T>
struct RowGroup {
  const T* rows[kRowGroup] = {};
  double scales[kRowGroup];
  Index size = 0;

  void add(const T* row, double scale) {
    rows[size] = row;
    scales[size++] = scale;
  }
  void pad() {
    std::fill(rows + size, rows + kRowGroup, rows[0]);
    std::fill(scales + size, scales + kRowGroup, 1.0);
  }
};

// Candidates lie anywhere in memory. Past the first lines of a row the processor takes over.
template <class T>
void prefetch_row(const T* row, Index cols) {
  constexpr Index kLine = 64 / sizeof(T);
  for (Index j = 0; j < std::min(cols, 16 * kLine); j += kLine) __builtin_prefetch(row + j, 0, 2);
}

template <class T, class Metric>
void distances_of(const Metric& metric, const RowGroup<T>& group, const double* query, Index cols,
                  bool& were_far, double* distances) {
  const auto& kernels = simd::kernels<ScanKernels<T>>();
  const auto pair = [&](Index i) { return DensePair<T>{group.rows[i], query, cols}; };
  double sums[kRowGroup];
  if constexpr (std::is_same_v<Metric, Euclidean>) {
    kernels.squared_differences(group.rows, nullptr, group.size, query, cols, sums);
    for (Index i = 0; i < group.size; ++i) distances[i] = metric.finish(sums[i], pair(i));
  } else if constexpr (std::is_same_v<Metric, Cosine>) {
    // One of the two sums usually decides for a whole group, and the same one as for the last.
    double products[kRowGroup] = {};
    const auto form = [&](auto kernel, double* results, const auto& decides) {
      kernel(group.rows, group.scales, group.size, query, cols, results);
      return std::all_of(results, results + group.size, decides);
    };
    const auto is_far = [](double product) { return 1 - product > Cosine::kFar; };
    const auto is_near = [](double sum) { return !Cosine::needs_product(sum); };
    std::ranges::fill(sums, Cosine::kNearSum);
    if (were_far) {
      were_far = form(kernels.products, products, is_far);
      if (!were_far) form(kernels.squared_differences, sums, is_near);
    } else if (!form(kernels.squared_differences, sums, is_near)) {
      were_far = form(kernels.products, products, is_far);
    }
    for (Index i = 0; i < group.size; ++i) distances[i] = Cosine::from_sums(sums[i], products[i]);
  } else {
    for (Index i = 0; i < group.size; ++i) distances[i] = distance(metric, pair(i));
  }
}

}  // namespace

void measure(Context& context, const DenseIndex& index, const double* query,
             std::span<const Candidate> candidates, Collector& found, bool& were_far) {
  const Index poll_interval = round_up(ceil_div(1 << 18, index.rows.cols), kRowGroup);
  index.rows.visit([&]<class T>(const Matrix<const T>& matrix) {
    for (Index first = 0; first < std::ssize(candidates); first += kRowGroup) {
      if ((first + kRowGroup) % poll_interval == 0) context.poll();
      RowGroup<T> group;
      Index numbers[kRowGroup];
      for (Index i = 0; i < std::min(kRowGroup, std::ssize(candidates) - first); ++i) {
        numbers[i] = index.list.row_at(candidates[first + i].position);
        group.add(matrix.row(numbers[i]), index.list.scale(numbers[i]));
        if (const Index next = first + i + kRowGroup; next < std::ssize(candidates)) {
          prefetch_row(matrix.row(index.list.row_at(candidates[next].position)), matrix.cols);
        }
      }
      group.pad();
      double distances[kRowGroup];
      std::visit(
          [&](const auto& metric) {
            distances_of(metric, group, query, matrix.cols, were_far, distances);
          },
          index.metric);
      for (Index i = 0; i < group.size; ++i) index.list.offer(found, distances[i], numbers[i]);
    }
  });
}

void finish_scores(const DenseIndex& index, const double* query, std::vector<Candidate>& candidates,
                   Collector& found) {
  if (std::holds_alternative<Cosine>(index.metric)) {
    std::erase_if(candidates, [&](const Candidate& candidate) {
      if (candidate.score <= Cosine::kFar) return false;
      index.list.offer(found, std::min(candidate.score, 2.0),
                       index.list.row_at(candidate.position));
      return true;
    });
    return;
  }
  index.rows.visit([&]<class T>(const Matrix<const T>& matrix) {
    const auto finish_by = [&](const auto& metric) {
      for (const auto& [sum, position] : candidates) {
        const Index row = index.list.row_at(position);
        const DensePair<T> pair{matrix.row(row), query, matrix.cols};
        index.list.offer(found, metric.finish(sum, pair), row);
      }
    };
    std::visit(finish_by, index.metric);
  });
  candidates.clear();
}

void inverse_norms(Context& context, const DenseRows& rows, std::span<double> scales) {
  const std::vector<double> origin(rows.cols);
  const Index block = round_up(ceil_div(1 << 16, rows.cols), kRowGroup);
  rows.visit([&]<class T>(const Matrix<const T>& matrix) {
    const auto squares = simd::kernels<ScanKernels<T>>().squared_differences;
    context.parallel_blocks(matrix.rows, block, [&](Index begin, Index end, int) {
      for (Index first = begin; first < end; first += kRowGroup) {
        RowGroup<T> group;
        for (Index i = first; i < std::min(first + kRowGroup, end); ++i) {
          group.add(matrix.row(i), 1);
        }
        group.pad();
        double sums[kRowGroup];
        squares(group.rows, nullptr, group.size, origin.data(), matrix.cols, sums);
        for (Index i = 0; i < group.size; ++i) {
          scales[first + i] = is_reliable(sums[i]) ? 1 / std::sqrt(sums[i])
                                                   : inverse_norm(group.rows[i], matrix.cols);
        }
      }
    });
  });
}

}  // namespace nearplane::neighbors
