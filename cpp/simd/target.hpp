// Included by the sources that CMake compiles once for each instruction set, and by no others.
//
// Their code belongs in `namespace nearplane::NEARPLANE_ISA`, so that the linker cannot take a
// wide copy of an inline function for a narrow one. They must have no global that is computed
// at start-up, because that computation would run on every CPU.
#pragma once

#include <cstdint>
#include <type_traits>
#include <xsimd/xsimd.hpp>

#include "core/matrix.hpp"
#include "simd/dispatch.hpp"

namespace nearplane::NEARPLANE_ISA {

#if defined(__AVX512F__)
using Arch = xsimd::avx512bw;
inline constexpr int kRegisters = 32;
#elif defined(__AVX2__)
using Arch = xsimd::fma3<xsimd::avx2>;
inline constexpr int kRegisters = 16;
#elif defined(__x86_64__)
using Arch = xsimd::sse2;
inline constexpr int kRegisters = 16;
#else
using Arch = xsimd::neon64;
inline constexpr int kRegisters = 32;
#endif

template <class T>
using Batch = xsimd::batch<T, Arch>;
template <class T>
using Mask = xsimd::batch_bool<T, Arch>;
template <class T>
inline constexpr Index kLanes = Batch<T>::size;

template <class T>
[[gnu::always_inline]] inline Batch<T> load(const T* from) {
  return Batch<T>::load_unaligned(from);
}

// The first `count` lanes from memory and zeros after them; nothing past them is read.
template <class T>
[[gnu::always_inline]] inline Batch<T> load_first(const T* from, Index count) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) return _mm512_maskz_loadu_ps((1u << count) - 1, from);
  if constexpr (std::is_same_v<T, double>) return _mm512_maskz_loadu_pd((1u << count) - 1, from);
#elif defined(__AVX2__)
  if constexpr (std::is_floating_point_v<T>) {
    const __m256i words = _mm256_set1_epi32(static_cast<int>(count * sizeof(T) / 4));
    const __m256i mask = _mm256_cmpgt_epi32(words, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    if constexpr (std::is_same_v<T, float>) return _mm256_maskload_ps(from, mask);
    if constexpr (std::is_same_v<T, double>) return _mm256_maskload_pd(from, mask);
  }
#endif
  T lanes[kLanes<T>] = {};
  for (Index i = 0; i < count; ++i) lanes[i] = from[i];
  return load(lanes);
}

// kLanes<double> values of either precision, as doubles.
[[gnu::always_inline]] inline Batch<double> load_as_double(const double* from) {
  return load(from);
}
[[gnu::always_inline]] inline Batch<double> load_as_double(const float* from) {
#if defined(__AVX512F__)
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#elif defined(__x86_64__)
  return _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
#else
  return vcvt_f64_f32(vld1_f32(from));
#endif
}

// The first `count` of them, and zeros after those.
[[gnu::always_inline]] inline Batch<double> load_first_as_double(const double* from, Index count) {
  return load_first(from, count);
}
[[gnu::always_inline]] inline Batch<double> load_first_as_double(const float* from, Index count) {
#if defined(__AVX512F__)
  return _mm512_cvtps_pd(_mm512_castps512_ps256(load_first(from, count)));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm256_castps256_ps128(load_first(from, count)));
#else
  return {count > 0 ? double{from[0]} : 0.0, count > 1 ? double{from[1]} : 0.0};
#endif
}

}  // namespace nearplane::NEARPLANE_ISA

// Makes the constexpr struct `table` this instruction set's answer to simd::kernels<its type>().
// Use it outside any namespace.
#define NEARPLANE_EXPORT_KERNELS(table)                                                   \
  template <>                                                                             \
  const std::remove_const_t<decltype(nearplane::NEARPLANE_ISA::table)>& nearplane::simd:: \
      compiled_kernels<std::remove_const_t<decltype(nearplane::NEARPLANE_ISA::table)>,    \
                       nearplane::simd::Isa::NEARPLANE_ISA>() {                           \
    return nearplane::NEARPLANE_ISA::table;                                               \
  }
