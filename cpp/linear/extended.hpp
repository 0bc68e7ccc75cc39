// Sums with twice the precision of a double (Ogita, Rump and Oishi, SIAM J. Sci. Comput. 26,
// 2005). `V` is a double or a vector of them.
#pragma once

namespace nearplane {

// The unevaluated sum high + low.
template <class V>
struct Extended {
  V high;
  V low;

  // Knuth's two-sum recovers what the leading addition rounds away.
  [[gnu::always_inline]] void add(const Extended& other) {
    const V sum = high + other.high;
    const V taken = sum - high;
    low += ((high - (sum - taken)) + (other.high - taken)) + other.low;
    high = sum;
  }

  // The same value, with `low` below the last digit of `high`.
  [[gnu::always_inline]] Extended normalized() const {
    Extended result{high, V(0.0)};
    result.add({low, V(0.0)});
    return result;
  }
};

// Dekker's exact product, for processors without a fused multiply-add.
template <class V>
[[gnu::always_inline]] inline Extended<V> split_product(V a, V b) {
  const V splitter(0x1p27 + 1);
  const V a_scaled = a * splitter, b_scaled = b * splitter;
  const V a_high = a_scaled - (a_scaled - a), b_high = b_scaled - (b_scaled - b);
  const V a_low = a - a_high, b_low = b - b_high, product = a * b;
  return {product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low};
}

}  // namespace nearplane
