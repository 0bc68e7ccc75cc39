// Included ahead of each kernel source, this makes its AVX-512 code compile for AVX2.
//
// SIMDe supplies the intrinsics, and this file those that it lacks or only approximates. GCC
// reports one that is still missing as a "target specific option mismatch".
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <atomic>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace emulated {

template <class Vector, class Function>
Vector from_lanes(const Function& lane) {
  Vector result{};
  for (unsigned i = 0; i < sizeof result / sizeof result[0]; ++i) result[i] = lane(i);
  return result;
}

// SIMDe's reads the lanes that are masked out, which may be past the end of a page.
template <class Vector, class T>
Vector load_masked(unsigned mask, const T* from) {
  return from_lanes<Vector>([&](int i) { return mask >> i & 1 ? from[i] : T{0}; });
}

inline void store_bytes(void* to, std::uint64_t mask, __m512i x) {
  for (int i = 0; i < 64; ++i) {
    if (mask >> i & 1) static_cast<char*>(to)[i] = __v64qi(x)[i];
  }
}

// SIMDe's flushes subnormals, and overflows when the power of two alone does.
template <class Vector>
Vector scale(Vector x, Vector exponents) {
  return from_lanes<Vector>([&](int i) {
    const double exponent = std::fmin(std::fmax(std::floor(exponents[i]), -4096), 4096);
    return std::isnan(exponents[i]) ? exponents[i] : std::ldexp(x[i], static_cast<int>(exponent));
  });
}

// Adds halves, in the order of GCC's and Clang's.
template <class Vector>
auto sum(Vector x) {
  for (int half = sizeof x / sizeof x[0] / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) x[i] += x[i + half];
  }
  return x[0];
}

// The scalar instruction gives the same answer for a value out of range.
inline __m512i truncate(__m512d x) {
  return from_lanes<__m512i>([&](int i) { return _mm_cvttsd_si64(_mm_set_sd(x[i])); });
}

inline __m512d permute_pairs(__m512d x, int choices) {
  return from_lanes<__m512d>([&](int i) { return x[(i & ~1) + (choices >> i & 1)]; });
}

inline __m512i shift_right(__m512i x, unsigned count) { return x >> (count < 64 ? count : 63); }

// An optional extension comes and goes, so that the code for both kinds of CPU is run.
inline bool has_extension() {
  static std::atomic<unsigned> calls;
  return calls++ % 2;
}

}  // namespace emulated

#undef _mm512_maskz_loadu_pd
#undef _mm512_maskz_loadu_ps
#undef _mm512_permutexvar_epi32
#undef _mm512_reduce_add_ps
#undef _mm512_scalef_pd
#undef _mm512_scalef_ps
#define _mm512_cvtepi64_pd(x) __builtin_convertvector(__m512i(x), __m512d)
#define _mm512_cvtps_pd(x) __builtin_convertvector(__m256(x), __m512d)
#define _mm512_cvtsd_f64(x) (__m512d(x)[0])
#define _mm512_cvtss_f32(x) (__m512(x)[0])
#define _mm512_cvttpd_epi64 emulated::truncate
#define _mm512_mask_storeu_epi8 emulated::store_bytes
#define _mm512_maskz_loadu_pd emulated::load_masked<__m512d>
#define _mm512_maskz_loadu_ps emulated::load_masked<__m512>
#define _mm512_permute_pd emulated::permute_pairs
#define _mm512_reduce_add_pd emulated::sum<__m512d>
#define _mm512_reduce_add_ps emulated::sum<__m512>
#define _mm512_scalef_pd emulated::scale<__m512d>
#define _mm512_scalef_ps emulated::scale<__m512>
#define _mm512_srai_epi64 emulated::shift_right
// SIMDe's macro would split xsimd's template arguments at their commas.
#define _mm512_permutexvar_epi32 simde_mm512_permutexvar_epi32

#define __AVX512F__ 1
#define __AVX512CD__ 1
#define __AVX512DQ__ 1
#define __AVX512BW__ 1
#define __AVX512VL__ 1
#define __AVX512VNNI__ 1
#define __AVX512VPOPCNTDQ__ 1
#define __builtin_cpu_supports(name) emulated::has_extension()

// No register is wide enough for the operands. An empty statement only guides the optimiser.
#define asm(...) static_assert(std::string_view(#__VA_ARGS__).starts_with("\"\""), "not emulated")
