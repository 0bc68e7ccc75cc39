// std::nth_element, without the mispredicted branches that take most of its time.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "core/matrix.hpp"

namespace nearplane {

// Moves the values that pass `test` to the front, and counts them.
template <class T, class Test>
Index move_to_front(std::span<T> values, const Test& test) {
  Index count = 0;
  for (T& place : values) {
    const T value = place;
    place = values[count];
    values[count] = value;
    count += test(value);
  }
  return count;
}

template <class T>
void place_nth(std::span<T> values, Index n) {
  for (int tries = 2 * std::bit_width(values.size()); values.size() > 8 && tries > 0; --tries) {
    const auto [low, high] = std::minmax(values.front(), values.back());
    const T pivot = std::clamp(values[values.size() / 2], low, high);
    Index cut = move_to_front(values, [=](const T& value) { return value < pivot; });
    if (cut == 0) {
      cut = move_to_front(values, [=](const T& value) { return !(pivot < value); });
      if (n < cut) return;
    }
    values = n < cut ? values.first(cut) : values.subspan(cut);
    n -= n < cut ? 0 : cut;
  }
  std::nth_element(values.begin(), values.begin() + n, values.end());
}

}  // namespace nearplane
