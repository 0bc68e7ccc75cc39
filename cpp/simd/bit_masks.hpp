// Sets of up to 64 consecutive positions, one bit each. For *_kernels.cpp only.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "simd/target.hpp"

namespace nearplane::NEARPLANE_ISA {

inline constexpr Index kWordBits = 64;

// The lowest `count` bits, for a count from 1 to 64.
constexpr std::uint64_t low_bits(Index count) { return ~std::uint64_t{0} >> (kWordBits - count); }

// Writes `first` plus the number of each set bit, without a branch, and returns how many there
// are. `positions` must have room for 64.
[[gnu::always_inline]] inline Index list_set_bits(std::uint64_t bits, std::int32_t first,
                                                  std::int32_t* positions) {
  constexpr Index kWidth = std::min<Index>(kLanes<std::int32_t>, 8);
  using Lanes = xsimd::make_sized_batch_t<std::int32_t, kWidth>;
  struct Entry {
    std::int32_t numbers[kWidth];
  };
  static constexpr auto kTable = [] {
    std::array<Entry, 1 << kWidth> table{};
    for (int subset = 0; subset < 1 << kWidth; ++subset) {
      for (int bit = 0, size = 0; bit < kWidth; ++bit) {
        if (subset >> bit & 1) table[subset].numbers[size++] = bit;
      }
    }
    return table;
  }();
  Index count = 0;
  for (std::int32_t shift = 0; shift < kWordBits; shift += kWidth) {
    const std::uint64_t subset = bits >> shift & low_bits(kWidth);
    const auto numbers = Lanes::load_unaligned(kTable[subset].numbers);
    (numbers + first + shift).store_unaligned(positions + count);
    count += std::popcount(subset);
  }
  return count;
}

// Calls visit(number) for each set bit, lowest first.
template <class Visit>
[[gnu::always_inline]] inline void for_each_bit(std::uint64_t bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) visit(Index{std::countr_zero(bits)});
}

}  // namespace nearplane::NEARPLANE_ISA
