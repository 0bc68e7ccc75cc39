#include "core/finite.hpp"

#include <atomic>

#include "simd/array_kernels.hpp"

namespace nearplane {

template <class T>
bool all_finite(Context& context, std::span<const T> values) {
  constexpr Index kBlock = (1 << 20) / sizeof(T);
  const auto& kernels = simd::kernels<ArrayKernels<T>>();
  std::atomic<bool> finite{true};
  context.parallel_blocks(std::ssize(values), kBlock, [&](Index begin, Index end, int) {
    if (finite && !kernels.all_finite(values.data() + begin, end - begin)) finite = false;
  });
  return finite;
}

template bool all_finite(Context&, std::span<const float>);
template bool all_finite(Context&, std::span<const double>);

}  // namespace nearplane
