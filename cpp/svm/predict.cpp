#include "svm/predict.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "svm/expansion.hpp"
#include "svm/formula.hpp"

namespace nearplane::svm {
namespace {

// Fewer dense queries than this would leave most of a panel empty.
constexpr Index kFewQueries = 8;
// A sum of so few terms is done before a vector's lanes could be added up.
constexpr Index kShortRun = 32;

// Calls visit(group, first vector, count) for runs of at most `longest` vectors of one group.
template <class Visit>
void for_each_run(const Machine& machine, Index longest, const Visit& visit) {
  Index begin = 0;
  for (Index group = 0; group < std::ssize(machine.group_sizes); ++group) {
    for (const Index end = begin + machine.group_sizes[group]; begin < end;) {
      const Index count = std::min(longest, end - begin);
      visit(group, begin, count);
      begin += count;
    }
  }
}

// The pair that row r of the coefficients belongs to, for the vectors of `group`.
Index pair_of(const Machine& machine, Index group, Index r) {
  const Index low = std::min(r, group), high = r < group ? group : r + 1;
  return low * (2 * machine.coef.rows - low - 1) / 2 + high - 1;
}

// Calls visit(pair, coefficients, first vector, count) for each half of each pair, in the order
// in which the coefficients are stored.
template <class Visit>
void for_each_half(const Machine& machine, const Visit& visit) {
  for (Index r = 0; r < machine.coef.rows; ++r) {
    for_each_run(machine, machine.coef.cols, [&](Index group, Index first, Index count) {
      visit(pair_of(machine, group, r), machine.coef.row(r) + first, first, count);
    });
  }
}

void weigh_values(const Machine& machine, const double* values, double* out) {
  const auto products = simd::kernels<PointKernels>().products;
  std::ranges::copy(machine.intercept, out);
  for_each_half(machine, [&](Index pair, const double* coef, Index first, Index count) {
    double sum = 0;
    if (count > kShortRun) {
      products({coef, 1, count}, values + first, &sum);
    } else {
      for (Index i = 0; i < count; ++i) sum += coef[i] * values[first + i];
    }
    out[pair] += sum;
  });
}

void decide_one(const Machine& machine, const double* query, double* out) {
  const auto vectors = std::get<Matrix<const double>>(machine.vectors);
  const Formula<double> formula{machine.kernel};
  const auto& kernels = simd::kernels<PointKernels>();
  const Index padded = round_up(vectors.rows, kPadding);
  std::vector<double> values_then_zeros(2 * padded);
  double* values = values_then_zeros.data();
  (formula.uses_distances() ? kernels.squared_distances : kernels.products)(vectors, query, values);
  simd::kernels<ValueKernels<double>>().apply(machine.kernel, formula.scale(), formula.row_term(0),
                                              values + padded, values, vectors.rows);
  weigh_values(machine, values, out);
}

// Each kernel value is computed once, for all the pairs that use it.
template <class T>
void decide_many(Context& context, const Machine& machine, const Vectors<T>& vectors,
                 const Vectors<T>& queries, Ids chosen, Matrix<double> out) {
  const std::vector<Index> all = consecutive(machine.coef.cols);
  std::vector<std::optional<Tile<T>>> tiles(context.threads());
  std::vector<std::vector<double>> all_sums(context.threads());
  const Index size = std::ssize(chosen), width = task_width(context, vectors, size);
  context.parallel_blocks(size, width, [&](Index begin, Index end, int slot) {
    Tile<T>& tile = tiles[slot] ? *tiles[slot] : tiles[slot].emplace(vectors);
    tile.assign(queries, chosen.subspan(begin, end - begin));
    const Index stride = tile.stride() + 8;  // Not a power of two, as it is read across below.
    std::vector<double>& sums = all_sums[slot];
    sums.assign(out.cols * stride, 0.0);
    for_each_run(machine, kTileRows, [&](Index group, Index first, Index count) {
      if (first % (16 * kTileRows) < kTileRows) context.poll();
      tile.fill(Ids(all).subspan(first, count));
      for (Index r = 0; r < machine.coef.rows; ++r) {
        tile.add_to(&sums[pair_of(machine, group, r) * stride], machine.coef.row(r) + first);
      }
    });
    for (Index q = 0; q < end - begin; ++q) {
      double* row = out.row(chosen[begin + q]);
      for (Index p = 0; p < out.cols; ++p) row[p] = sums[p * stride + q] + machine.intercept[p];
    }
  });
}

// For each pair, a generous bound on float's error for a query of magnitude 1. The first term
// covers errors that all point one way, and the second the larger ones that are independent.
std::vector<double> rounding_bounds(const Machine& machine, const Vectors<float>& vectors) {
  std::vector<double> magnitudes(machine.coef.cols);
  for (Index i = 0; i < machine.coef.cols; ++i) magnitudes[i] = vectors.magnitude(i);
  std::vector<double> sums(machine.intercept.size()), squares(sums.size());
  for_each_half(machine, [&](Index pair, const double* coef, Index first, Index count) {
    double sum = 0, square = 0;
    for (Index i = 0; i < count; ++i) {
      // The two floors stand for underflow.
      const double term = (std::abs(coef[i]) + 1e-30) * (magnitudes[first + i] + 1e-15);
      sum += term;
      square += term * term;
    }
    sums[pair] += sum;
    squares[pair] += square;
  });
  const double independent = 4 + 2 * std::sqrt(static_cast<double>(vectors.depth()));
  for (std::size_t p = 0; p < sums.size(); ++p) {
    sums[p] = 0x1p-24 * (4 * sums[p] + independent * std::sqrt(squares[p]));
  }
  return sums;
}

// Decides in float, and returns the queries for which a sign is in doubt.
std::vector<Index> decide_roughly(Context& context, const Machine& machine, const Rows& rows,
                                  Ids all, Matrix<double> out) {
  const auto vectors = make_vectors<float>(context, machine.vectors, machine.kernel);
  const auto queries = vectors->alike(context, rows);
  decide_many(context, machine, *vectors, *queries, all, out);
  const std::vector<double> bounds = rounding_bounds(machine, *vectors);
  std::vector<Index> doubtful;
  for (const Index q : all) {
    const double magnitude = queries->magnitude(q) + 1e-15;
    bool sure = true;
    for (Index p = 0; p < out.cols; ++p) {
      const double size = std::abs(out(q, p));
      sure &= (size > magnitude * bounds[p] + 1e-36) & (size < 1e30);
    }
    if (!sure) doubtful.push_back(q);
  }
  return doubtful;
}

}  // namespace

void decide(Context& context, const Machine& machine, const Rows& queries, bool signs_only,
            Matrix<double> out) {
  const auto* dense = std::get_if<Matrix<const double>>(&queries);
  if (machine.kernel.kind == KernelKind::precomputed) {
    return context.parallel_blocks(out.rows, 64, [&](Index begin, Index end, int) {
      for (Index q = begin; q < end; ++q) weigh_values(machine, dense->row(q), out.row(q));
    });
  }
  if (dense && out.rows < kFewQueries) {
    return context.parallel_for(
        out.rows, [&](Index q, int) { decide_one(machine, dense->row(q), out.row(q)); });
  }
  std::vector<Index> chosen = consecutive(out.rows);
  if (signs_only && out.rows >= kFewQueries) {
    chosen = decide_roughly(context, machine, queries, chosen, out);
    if (chosen.empty()) return;
  }
  const auto vectors = make_vectors<double>(context, machine.vectors, machine.kernel);
  decide_many(context, machine, *vectors, *vectors->alike(context, queries), chosen, out);
}

void tally(Context& context, Matrix<const double> decisions, Matrix<double> out) {
  const Index classes = out.cols;
  context.parallel_blocks(out.rows, ceil_div(1 << 16, decisions.cols),
                          [&](Index begin, Index end, int) {
                            std::vector<double> votes(classes);
                            for (Index q = begin; q < end; ++q) {
                              const double* decision = decisions.row(q);
                              double* sums = out.row(q);
                              std::fill_n(sums, classes, 0.0);
                              std::ranges::fill(votes, 0.0);
                              for (Index low = 0; low < classes; ++low) {
                                double sum = sums[low], wins = votes[low];
                                for (Index high = low + 1; high < classes; ++high, ++decision) {
                                  const int lost = *decision < 0;
                                  wins += 1 - lost;
                                  votes[high] += lost;
                                  sum += *decision;
                                  sums[high] -= *decision;
                                }
                                sums[low] = wins + sum / (3 * (std::abs(sum) + 1));
                              }
                            }
                          });
}

}  // namespace nearplane::svm
