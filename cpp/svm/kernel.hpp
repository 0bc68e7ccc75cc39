// The kernel functions.
#pragma once

namespace nearplane::svm {

// In the order of KERNEL_KINDS in _backend/contract/svm.py.
enum class KernelKind { linear, poly, rbf, sigmoid, precomputed };

// x.z, (gamma x.z + coef0)^degree, exp(-gamma |x - z|^2) or tanh(gamma x.z + coef0).
// The linear kernel has gamma = 1, and it and the RBF kernel have coef0 = 0.
struct Kernel {
  KernelKind kind;
  int degree;
  double gamma;
  double coef0;
};

}  // namespace nearplane::svm
