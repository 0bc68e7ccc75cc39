#include "simd/encoding_kernels.hpp"

#include <algorithm>

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using Doubles = Batch<double>;
constexpr Index kDoubleLanes = kLanes<double>;

// Writes code_of(values, origins, present) for each column. `present` is 1 in each lane, but all
// three are 0 in the lanes past the last column.
template <class T, class Byte, class CodeOf>
[[gnu::always_inline]] inline void write_codes(const T* row, const Grid grid, Byte* codes,
                                               const CodeOf& code_of) {
  constexpr Index kRun = 128;
  constexpr double kOnes[] = {1, 1, 1, 1, 1, 1, 1, 1};
  alignas(64) double run[kRun];
  for (Index first = 0; first < grid.cols; first += kRun) {
    const Index size = std::min(kRun, grid.cols - first);
    const T* values = row + first;
    const double* origins = grid.origin + first;
    Index j = 0;
    for (; j + kDoubleLanes <= size; j += kDoubleLanes) {
      code_of(load_as_double(values + j), load(origins + j), Doubles(1)).store_aligned(run + j);
    }
    if (const Index rest = size - j; rest > 0) {
      code_of(load_first_as_double(values + j, rest), load_first(origins + j, rest),
              load_first(kOnes, rest))
          .store_aligned(run + j);
    }
    // xsimd cannot narrow, but the compiler vectorises this.
    for (j = 0; j < size; ++j) codes[first + j] = static_cast<Byte>(static_cast<int>(run[j]));
  }
}

[[gnu::always_inline]] inline Doubles clip(Doubles position, double top) {
  return xsimd::min(xsimd::max(position, Doubles(0)), Doubles(top));
}

template <class T>
[[gnu::flatten]] Rounding round_to_grid(const T* row, double scale, const Grid& grid, int divisor,
                                        std::int8_t* codes) {
  const double inverse_step = 1 / grid.step, factor = 1.0 / divisor;
  Doubles sum(0), sum_of_squares(0), squared_error(0);
  write_codes(row, grid, codes, [&](Doubles value, Doubles origin, Doubles present) {
    const Doubles position = clip((value * scale - origin) * inverse_step, 255);
    const Doubles exact = (position - 128.0) * (present * factor);
    const Doubles code = xsimd::nearbyint(exact), error = exact - code;
    sum += code;
    sum_of_squares += code * code;
    squared_error += error * error;
    return code;
  });
  return {xsimd::reduce_add(sum) * divisor, xsimd::reduce_add(sum_of_squares) * divisor * divisor,
          xsimd::reduce_add(squared_error) * divisor * divisor};
}

template <class T>
[[gnu::flatten]] bool place_on_grid(const T* row, const Grid& grid, int top, std::uint8_t* codes) {
  const double step = grid.step, inverse_step = 1 / step;
  Mask<double> missed(false);
  write_codes(row, grid, codes, [&](Doubles value, Doubles origin, Doubles) {
    const Doubles code = xsimd::nearbyint(clip((value - origin) * inverse_step, top));
    // A code that gives its value back belongs to no other value.
    missed = missed | (origin + code * step != value);
    return code;
  });
  return xsimd::none(missed);
}

template <class T>
constexpr EncodingKernels<T> kEncodingKernels{.round_to_grid = round_to_grid<T>,
                                              .place_on_grid = place_on_grid<T>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kEncodingKernels<float>)
NEARPLANE_EXPORT_KERNELS(kEncodingKernels<double>)
