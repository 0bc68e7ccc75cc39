#include "simd/svm_value_kernels.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "simd/target.hpp"
#include "simd/transpose.hpp"

namespace nearplane::NEARPLANE_ISA {
namespace {

using svm::Kernel;
using svm::KernelKind;

// Six rows of this many vectors fill the registers.
constexpr int kPanelVectors = kRegisters / 8;
template <class T>
constexpr Index kPanel = kPanelVectors * kLanes<T>;

template <bool kDistance, class T>
[[gnu::always_inline]] inline Batch<T> add_feature(Batch<T> sum, Batch<T> x, Batch<T> z) {
  if constexpr (kDistance) return xsimd::fma(z - x, z - x, sum);
  return xsimd::fma(x, z, sum);
}

// The last panel is filled up with copies of the last point.
template <class T>
[[gnu::flatten]] void pack(Matrix<const T> points, std::span<const Index> chosen, T* panels) {
  const Index count = std::ssize(chosen), d = points.cols;
  for (Index first = 0; first < round_up(count, kPanel<T>); first += kLanes<T>) {
    const T* rows[kLanes<T>];
    for (Index i = 0; i < kLanes<T>; ++i)
      rows[i] = points.row(chosen[std::min(first + i, count - 1)]);
    T* out = panels + first / kPanel<T> * kPanel<T> * d + first % kPanel<T>;
    const auto pack_square = [&](Index f, Index features, const auto& read) {
      Batch<T> square[kLanes<T>];
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes<T>; ++i) square[i] = read(rows[i] + f);
      transpose(square);
#pragma GCC unroll 16
      for (Index i = 0; i < kLanes<T>; ++i) {
        if (i < features) square[i].store_unaligned(out + (f + i) * kPanel<T>);
      }
    };
    Index f = 0;
    for (; f + kLanes<T> <= d; f += kLanes<T>) {
      pack_square(f, kLanes<T>, [](const T* from) { return load(from); });
    }
    if (f < d) pack_square(f, d - f, [&](const T* from) { return load_first(from, d - f); });
  }
}

template <bool kDistance, int kRows, class T>
void tile(Matrix<const T> points, const Index* rows, const T* panel, T* out, Index stride) {
  const T* x[kRows];
  Batch<T> sums[kRows][kPanelVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    x[r] = points.row(rows[r]);
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = T{0};
  }
  for (Index f = 0; f < points.cols; ++f, panel += kPanel<T>) {
    Batch<T> z[kPanelVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) z[v] = load(panel + v * kLanes<T>);
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      const Batch<T> feature(x[r][f]);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        sums[r][v] = add_feature<kDistance>(sums[r][v], feature, z[v]);
      }
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) {
      sums[r][v].store_unaligned(out + r * stride + v * kLanes<T>);
    }
  }
}

template <bool kDistance, class T>
void block(Matrix<const T> points, std::span<const Index> rows, const T* panels, Index width,
           T* out, Index stride) {
  const Index count = std::ssize(rows);
  for (Index c = 0; c < width; c += kPanel<T>) {
    Index r = 0;
    const auto tiles = [&]<int kRows>() {
      for (; r + kRows <= count; r += kRows) {
        tile<kDistance, kRows>(points, &rows[r], panels + c * points.cols, out + r * stride + c,
                               stride);
      }
    };
    tiles.template operator()<6>();
    tiles.template operator()<2>();
    tiles.template operator()<1>();
  }
}

template <class T>
void sparse_products(const Csr<T>& points, std::span<const Index> rows, const T* panels,
                     Index width, T* out, Index stride) {
  for (Index c = 0; c < width; c += kPanel<T>) {
    const T* panel = panels + c * points.cols;
    for (Index r = 0; r < std::ssize(rows); ++r) {
      const SparseRow<T> x = points.row(rows[r]);
      Batch<T> sums[kPanelVectors];
      for (auto& sum : sums) sum = T{0};
      for (Index k = 0; k < x.size; ++k) {
        const T* z = panel + x.columns[k] * kPanel<T>;
#pragma GCC unroll 4
        for (int v = 0; v < kPanelVectors; ++v) {
          sums[v] = xsimd::fma(Batch<T>(x.values[k]), load(z + v * kLanes<T>), sums[v]);
        }
      }
      for (int v = 0; v < kPanelVectors; ++v) {
        sums[v].store_unaligned(out + r * stride + c + v * kLanes<T>);
      }
    }
  }
}

// The coefficients of 2^f for |f| <= 1/2, highest first: a minimax fit for float, right to 1e-7,
// and the Taylor series for double.
constexpr std::array<float, 6> kSinglePowerOfTwo{1.326472e-3f,  9.671513e-3f,  5.550734e-2f,
                                                 2.4022242e-1f, 6.9314698e-1f, 1.0f};
constexpr auto kDoublePowerOfTwo = [] {
  std::array<double, 13> terms{};
  terms[12] = 1;
  for (int k = 1; k <= 12; ++k) terms[12 - k] = terms[13 - k] * std::numbers::ln2 / k;
  return terms;
}();

// exp(x) for x <= 0, give or take rounding, as 2^n 2^f. Adding kShift rounds to an integer and
// leaves it in the lowest bits.
template <class T>
[[gnu::always_inline]] inline Batch<T> decay(Batch<T> x) {
  constexpr bool kSingle = std::is_same_v<T, float>;
  constexpr int kFraction = std::numeric_limits<T>::digits - 1;
  constexpr T kShift = std::uint64_t{3} << (kFraction - 1);
  // The floor keeps the value, and its product with a step, clear of slow subnormal numbers.
  const Batch<T> floor(kSingle ? -80 : -900);
  const Batch<T> power = xsimd::max(x * std::numbers::log2e_v<T>, floor);
  const Batch<T> shifted = power + kShift, f = power - (shifted - kShift);
  const auto horner = [&](const auto& terms) __attribute__((always_inline)) {
    Batch<T> sum(terms[0]);
#pragma GCC unroll 12
    for (std::size_t k = 1; k < terms.size(); ++k) sum = xsimd::fma(sum, f, Batch<T>(terms[k]));
    using Bits = xsimd::as_unsigned_integer_t<T>;
    return xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Bits>(sum) +
                                  (xsimd::bitwise_cast<Bits>(shifted) << kFraction));
  };
  if constexpr (kSingle) {
    return horner(kSinglePowerOfTwo);
  } else {
    return xsimd::select(power > floor, horner(kDoublePowerOfTwo), Batch<T>(0));
  }
}

template <class T>
[[gnu::always_inline]] inline Batch<T> integer_power(Batch<T> x, int degree) {
  Batch<T> result = degree & 1 ? x : Batch<T>(1);
  while (degree >>= 1) {
    x *= x;
    if (degree & 1) result *= x;
  }
  return result;
}

template <class T>
void apply(const Kernel& kernel, T scale, T row_term, const T* column_terms, T* values,
           Index width) {
  const auto each = [=](auto outer) __attribute__((always_inline)) {
    for (Index c = 0; c < width; c += kLanes<T>) {
      const auto x =
          xsimd::fma(load(values + c), Batch<T>(scale), load(column_terms + c) + row_term);
      outer(x).store_unaligned(values + c);
    }
  };
  if (kernel.kind == KernelKind::rbf) {
    each([](Batch<T> x) { return decay(x); });
  } else if (kernel.kind == KernelKind::poly) {
    each([degree = kernel.degree](Batch<T> x) { return integer_power(x, degree); });
  } else if (kernel.kind == KernelKind::sigmoid) {
    each([](Batch<T> x) { return xsimd::tanh(x); });
  }
}

template <class T>
[[gnu::always_inline]] inline void add_row(const T* values, double weight, Index width,
                                           double* sums) {
  for (Index c = 0; c < width; c += kLanes<double>) {
    xsimd::fma(load_as_double(values + c), Batch<double>(weight), load(sums + c))
        .store_unaligned(sums + c);
  }
}

template <class T>
void add_rows(const T* values, Index stride, const double* weights, Index count, Index width,
              double* sums) {
  // With many classes, most support vectors have no part in a given pair.
  const T* rows[svm::kTileRows];
  T factors[svm::kTileRows];
  Index used = 0;
  for (Index r = 0; r < count; ++r) {
    rows[used] = values + r * stride;
    factors[used] = static_cast<T>(weights[r]);
    used += weights[r] != 0;
  }
  for (Index c = 0; used > 0 && c < width; c += kPanel<T>) {
    Batch<T> partial[kPanelVectors];
    for (auto& vector : partial) vector = T{0};
    for (Index r = 0; r < used; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        partial[v] =
            xsimd::fma(load(rows[r] + c + v * kLanes<T>), Batch<T>(factors[r]), partial[v]);
      }
    }
    T lanes[kPanel<T>];
    for (int v = 0; v < kPanelVectors; ++v) partial[v].store_unaligned(lanes + v * kLanes<T>);
    add_row(lanes, 1.0, kPanel<T>, sums + c);
  }
}

double to_single(const double* point, const double* centre, double scale, Index size, float* out) {
  for (Index f = 0; f < size; ++f) out[f] = static_cast<float>((point[f] - centre[f]) * scale);
  Batch<double> norm(0);
  for (Index f = 0; f < size; f += kLanes<double>) {
    const auto x = load_first_as_double(out + f, std::min(kLanes<double>, size - f));
    norm = xsimd::fma(x, x, norm);
  }
  return xsimd::reduce_add(norm);
}

// Unreduced sums for kRows consecutive points.
template <bool kDistance, Index kRows>
[[gnu::always_inline]] inline void lane_sums(const double* x, const double* query, Index size,
                                             Batch<double>* sums) {
  const Index whole = size / kLanes<double> * kLanes<double>;
  const auto tail = load_first(query + whole, size - whole);
#pragma GCC unroll 8
  for (Index r = 0; r < kRows; ++r) {
    const auto last = load_first(x + r * size + whole, size - whole);
    sums[r] = add_feature<kDistance>(Batch<double>(0), last, tail);
  }
  for (Index f = 0; f < whole; f += kLanes<double>) {
#pragma GCC unroll 8
    for (Index r = 0; r < kRows; ++r) {
      sums[r] = add_feature<kDistance>(sums[r], load(x + r * size + f), load(query + f));
    }
  }
}

template <bool kDistance>
void against_one(Matrix<const double> points, const double* query, double* out) {
  Batch<double> sums[kLanes<double>];
  Index r = 0;
  for (; r + kLanes<double> <= points.rows; r += kLanes<double>) {
    lane_sums<kDistance, kLanes<double>>(points.row(r), query, points.cols, sums);
    xsimd::haddp(sums).store_unaligned(out + r);
  }
  for (; r < points.rows; ++r) {
    lane_sums<kDistance, 1>(points.row(r), query, points.cols, sums);
    out[r] = xsimd::reduce_add(sums[0]);
  }
}

template <class T>
constexpr svm::ValueKernels<T> kValueKernels{.pack = pack<T>,
                                             .products = block<false, T>,
                                             .squared_distances = block<true, T>,
                                             .sparse_products = sparse_products<T>,
                                             .apply = apply<T>,
                                             .add_rows = add_rows<T>,
                                             .add_row = add_row<T>};
constexpr svm::PointKernels kPointKernels{
    .to_single = to_single, .products = against_one<false>, .squared_distances = against_one<true>};

}  // namespace
}  // namespace nearplane::NEARPLANE_ISA

NEARPLANE_EXPORT_KERNELS(kValueKernels<float>)
NEARPLANE_EXPORT_KERNELS(kValueKernels<double>)
NEARPLANE_EXPORT_KERNELS(kPointKernels)
