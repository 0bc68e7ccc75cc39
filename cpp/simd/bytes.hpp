// The byte arithmetic that xsimd lacks, on vectors that hold four bytes in each 32-bit lane.
#pragma once

#include <cstdint>
#include <cstring>

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {

// Not a Batch: on x86 those hold 64-bit lanes, and GCC then keeps each sum of a loop in both
// forms, which spills half of them.
using Words [[gnu::vector_size(sizeof(Batch<std::int32_t>))]] = std::int32_t;
using Register = Batch<std::int32_t>::register_type;

[[gnu::always_inline]] inline Words load_words(const std::int32_t* from) {
  Words words;
  std::memcpy(&words, from, sizeof words);
  return words;
}

[[gnu::always_inline]] inline Batch<std::int32_t> as_batch(Words words) { return Register(words); }

#if defined(__x86_64__)
inline constexpr int kByteBias = 0;
#else
// NEON multiplies only bytes of the same signedness.
inline constexpr int kByteBias = 128;
#endif

// add_products(sums, u, s) adds the four products (u - kByteBias) * s to each lane, for unsigned
// bytes u and signed bytes s.
#if defined(__AVX512F__)

[[gnu::always_inline]] inline Words add_products(Words sums, Words u, Words s) {
  return Words(_mm512_dpbusd_epi32(Register(sums), Register(u), Register(s)));
}

#elif defined(__AVX2__)

using Halves [[gnu::vector_size(sizeof(Words))]] = std::uint16_t;

// Adds two products to each 16-bit half of a lane, which wraps round. The two together saturate,
// so this needs |s| <= 64.
[[gnu::always_inline]] inline Halves add_pairs(Halves sums, Words u, Words s) {
  sums += Halves(_mm256_maddubs_epi16(Register(u), Register(s)));
  asm("" : "+x"(sums));  // Or GCC regroups an unrolled sum, and spills its terms.
  return sums;
}

// Adds both signed halves of each lane, times a small factor.
[[gnu::always_inline]] inline Words add_halves(Words sums, Halves halves, std::int32_t factor) {
  return sums + Words(_mm256_madd_epi16(Register(halves), _mm256_set1_epi32(factor * 0x10001)));
}

[[gnu::always_inline]] inline Words add_products(Words sums, Words u, Words s) {
  return add_halves(sums, add_pairs(Halves{}, u, s), 1);
}

#elif defined(__x86_64__)

[[gnu::always_inline]] inline Words add_products(Words sums, Words u, Words s) {
  const Register even =
      _mm_madd_epi16(Register(u & 0x00ff00ff), _mm_srai_epi16(_mm_slli_epi16(Register(s), 8), 8));
  const Register odd =
      _mm_madd_epi16(_mm_srli_epi16(Register(u), 8), _mm_srai_epi16(Register(s), 8));
  return sums + Words(even) + Words(odd);
}

#else

[[gnu::always_inline]] inline Words add_products(Words sums, Words u, Words s) {
  const int8x16_t a = veorq_s8(int8x16_t(u), vdupq_n_s8(-128));
  const int8x16_t b = int8x16_t(s);
#if defined(__ARM_FEATURE_DOTPROD)
  return Words(vdotq_s32(Register(sums), a, b));
#else
  const int32x4_t low = vpaddlq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)));
  return sums + Words(vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(a, b))));
#endif
}

#endif

// Subtracts the four unsigned bytes from each lane.
[[gnu::always_inline]] inline Words subtract_bytes(Words sums, Words bytes) {
#if defined(__x86_64__)
  return add_products(sums, bytes, ~Words{});
#else
  return sums - Words(vpaddlq_u16(vpaddlq_u8(uint8x16_t(bytes))));
#endif
}

// The number of bits in which each byte of `a` differs from that of `b`.
[[gnu::always_inline]] inline Words differing_bits(Words a, Words b) {
#if defined(__AVX2__)
  // Each operand is split by itself, so that a tile splits it once for all its pairs.
  const auto nibbles = [](Words words) {
    words &= 0x0f0f0f0f;
    asm("" : "+v"(words));  // Or GCC masks each pair instead.
    return words;
  };
  const auto low = Register(nibbles(a) ^ nibbles(b));
  const auto high = Register(nibbles(a >> 4) ^ nibbles(b >> 4));
  const __m128i nibble_counts = _mm_set_epi32(0x04030302, 0x03020201, 0x03020201, 0x02010100);
#endif
#if defined(__AVX512F__)
  const Register counts = _mm512_broadcast_i32x4(nibble_counts);
  return Words(_mm512_shuffle_epi8(counts, low)) + Words(_mm512_shuffle_epi8(counts, high));
#elif defined(__AVX2__)
  const Register counts = _mm256_broadcastsi128_si256(nibble_counts);
  return Words(_mm256_shuffle_epi8(counts, low)) + Words(_mm256_shuffle_epi8(counts, high));
#elif defined(__x86_64__)
  const auto pairs = Words(_mm_sub_epi8(Register(a ^ b), Register(((a ^ b) >> 1) & 0x55555555)));
  const Words nibbles = (pairs & 0x33333333) + ((pairs >> 2) & 0x33333333);
  return (nibbles + (nibbles >> 4)) & 0x0f0f0f0f;
#else
  return Words(vcntq_u8(uint8x16_t(a ^ b)));
#endif
}

// One for each byte in which `a` differs from `b`.
[[gnu::always_inline]] inline Words differing_bytes(Words a, Words b) {
  using Bytes [[gnu::vector_size(sizeof(Words))]] = std::uint8_t;
  const auto difference = Bytes(a ^ b);
  const Bytes ones = Bytes{} + 1;
  return Words(difference < ones ? difference : ones);
}

}  // namespace nearplane::NEARPLANE_ISA
