// Random orders that are the same on every platform, and cheaper than std::shuffle's.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace nearplane {

class Shuffle {
 public:
  template <class T>
  void operator()(std::span<T> items) {
    for (std::size_t i = items.size(); i > 1; --i) {
      state_ = state_ * 6364136223846793005u + 1442695040888963407u;  // Knuth's MMIX generator.
      std::swap(items[i - 1], items[(static_cast<unsigned __int128>(state_) * i) >> 64]);
    }
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace nearplane
