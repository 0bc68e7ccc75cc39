#include "svm/coupling.hpp"

#include <algorithm>
#include <vector>

namespace nearplane::svm {
namespace {

// The upper triangle of the quadratic form, plus 1 in every element. On the constraint that
// changes no minimum, and it makes the matrix positive definite.
void fill_form(const double* wins, Matrix<double> form) {
  for (Index i = 0; i < form.rows; ++i) form(i, i) = 1;
  for (Index i = 0; i < form.rows; ++i) {
    double own = form(i, i);
    for (Index j = i + 1; j < form.rows; ++j) {
      const double win = *wins++, loss = 1 - win;
      form(i, j) = 1 - win * loss;
      form(j, j) += win * win;
      own += loss * loss;
    }
    form(i, i) = own;
  }
}

// Solves form x = 1 by symmetric elimination, which overwrites the form.
void solve_for_ones(Matrix<double> form, double* x) {
  const Index size = form.rows;
  std::fill_n(x, size, 1.0);
  for (Index k = 0; k < size; ++k) {
    const double* __restrict pivot_row = form.row(k);
    const double inverse = 1 / pivot_row[k];
    for (Index i = k + 1; i < size; ++i) {
      const double factor = pivot_row[i] * inverse;
      double* __restrict row = form.row(i);
      for (Index j = i; j < size; ++j) row[j] -= factor * pivot_row[j];
      x[i] -= factor * x[k];
    }
  }
  for (Index k = size - 1; k >= 0; --k) {
    double rest = x[k];
    for (Index j = size - 1; j > k; --j) rest -= form(k, j) * x[j];
    x[k] = rest / form(k, k);
  }
}

}  // namespace

void couple(Context& context, Matrix<const double> wins, Matrix<double> out) {
  const Index classes = out.cols;
  context.parallel_blocks(out.rows, ceil_div(1 << 14, wins.cols), [&](Index begin, Index end, int) {
    std::vector<double> storage(classes * classes);
    const Matrix<double> form{storage.data(), classes, classes};
    for (Index q = begin; q < end; ++q) {
      fill_form(wins.row(q), form);
      solve_for_ones(form, out.row(q));
    }
  });
}

}  // namespace nearplane::svm
