// A kernel rearranged as outer(scale * inner(x, z) + row_term(x) + column_term(z)).
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "svm/kernel.hpp"

namespace nearplane::svm {

// A `norm` is the squared norm of a point after it is multiplied by input_scale().
template <class T>
struct Formula {
  static constexpr bool kSingle = std::is_same_v<T, float>;

  Kernel kernel;
  // Whether an RBF kernel's inner function is the product, from which the norms are then
  // subtracted, and not the squared distance. That is faster but loses digits far from the origin.
  bool expanded = false;

  bool is_rbf() const { return kernel.kind == KernelKind::rbf; }
  bool uses_distances() const { return is_rbf() && !expanded; }

  // In float, gamma goes into the points, which keeps them in range. In double they stay exact.
  double input_scale() const { return kSingle ? std::sqrt(kernel.gamma) : 1.0; }
  double gamma() const { return kSingle ? 1.0 : kernel.gamma; }

  T scale() const { return static_cast<T>((!is_rbf() ? 1 : expanded ? 2 : -1) * gamma()); }
  T column_term(double norm) const { return static_cast<T>(expanded ? -gamma() * norm : 0.0); }
  T row_term(double norm) const { return column_term(norm) + static_cast<T>(kernel.coef0); }

  // See Vectors::magnitude.
  double magnitude(double norm) const {
    const double reach = gamma() * norm + std::abs(kernel.coef0);
    if (kernel.kind == KernelKind::linear) return std::sqrt(reach);
    if (kernel.kind == KernelKind::poly) {
      return std::sqrt(std::max(kernel.degree, 1) * std::pow(reach, kernel.degree));
    }
    return uses_distances() ? std::sqrt(1 + std::sqrt(reach)) : std::sqrt(1 + reach);
  }
};

}  // namespace nearplane::svm
