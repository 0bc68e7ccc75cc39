#include "neighbors/scan/copies.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>

namespace nearplane::neighbors {
namespace {

using RowAt = std::function<RowBytes(Index)>;

// Four independent chains of multiplications: several times the speed of std::hash.
std::uint64_t hash_of(std::string_view bytes) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  const auto mix = [](std::uint64_t state, std::uint64_t word) {
    state = (state ^ word) * kOdd;
    return state ^ state >> 32;
  };
  std::uint64_t states[4] = {1, 2, 3, 4}, words[4];
  for (; bytes.size() >= sizeof words; bytes.remove_prefix(sizeof words)) {
    std::memcpy(words, bytes.data(), sizeof words);
    for (int i = 0; i < 4; ++i) states[i] = mix(states[i], words[i]);
  }
  std::uint64_t hash = std::hash<std::string_view>{}(bytes);
  for (const std::uint64_t state : states) hash = mix(hash, state);
  return hash;
}

Copies link_copies(Context& context, Index n_rows, const RowAt& row_at) {
  std::vector<std::uint64_t> hashes(n_rows);
  context.parallel_blocks(n_rows, 128, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      const RowBytes row = row_at(i);
      hashes[i] = hash_of(row.values) + (row.columns.empty() ? 0 : 3 * hash_of(row.columns));
    }
  });
  // Open addressing; each entry is the latest copy of one distinct row.
  std::vector<Index> latest(std::bit_ceil(static_cast<std::size_t>(2 * n_rows)), -1);
  const std::size_t mask = latest.size() - 1;
  Copies copies{.distinct = {}, .next_copy = std::vector<Index>(n_rows, -1)};
  for (Index i = 0; i < n_rows; ++i) {
    if (i % 256 == 255) context.poll();
    const auto differs = [&](Index j) { return hashes[j] != hashes[i] || row_at(j) != row_at(i); };
    std::size_t entry = hashes[i] & mask;
    while (latest[entry] >= 0 && differs(latest[entry])) entry = (entry + 1) & mask;
    if (latest[entry] < 0) {
      copies.distinct.push_back(i);
    } else {
      copies.next_copy[latest[entry]] = i;
    }
    latest[entry] = i;
  }
  return copies;
}

// If rows have m copies each, a sample of 4 sqrt(n) holds about 8 (m - 1) repeats.
bool has_many_copies(Context& context, Index n_rows, const RowAt& row_at) {
  std::vector<Index> sample(static_cast<Index>(4 * std::sqrt(n_rows)));
  std::mt19937_64 random;
  for (Index& row : sample) row = static_cast<Index>(random() % n_rows);
  std::ranges::sort(sample);
  sample.erase(std::unique(sample.begin(), sample.end()), sample.end());
  const Index size = std::ssize(sample);
  const Copies copies = link_copies(context, size, [&](Index i) { return row_at(sample[i]); });
  return size - std::ssize(copies.distinct) > size / 64 + 2;
}

}  // namespace

Copies find_copies(Context& context, Index n_rows, const RowAt& row_at) {
  if (!has_many_copies(context, n_rows, row_at)) return {};
  return link_copies(context, n_rows, row_at);
}

}  // namespace nearplane::neighbors
