// The rows of the kernel matrix of a block of points, computed when first needed.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/buffer.hpp"
#include "svm/points.hpp"

namespace nearplane::svm {

// The most rows that are computed at once. Larger batches bring more that are never needed.
inline constexpr Index kLargestBatch = 12;

// One thread's memory for rows. It outlasts the blocks, so that its pages are touched once.
class CacheMemory {
 public:
  explicit CacheMemory(Index limit_bytes) : limit_bytes_(limit_bytes) {}

  Index limit_bytes() const { return limit_bytes_; }
  std::byte* reserve(Index bytes);

 private:
  Index limit_bytes_;
  Buffer<std::byte> bytes_;
};

// When memory runs out the oldest row makes way. That costs time and changes no value.
template <class T>
class RowCache {
 public:
  RowCache(Context& context, const Points<T>& points, CacheMemory& memory)
      : context_(context), points_(points), memory_(memory) {}

  // Forgets all rows. `block` must outlive their use.
  void reset(Ids block);

  // Computes the rows for at most kLargestBatch positions in the block, none of them cached.
  void compute(Ids positions);

  // Padded to a multiple of kPadding. It stays valid while one more row is computed, if it was
  // itself the last to be computed.
  const T* row(Index position) {
    if (slot_of_[position] < 0) compute({&position, 1});
    return values_ + slot_of_[position] * stride_;
  }

 private:
  Context& context_;
  const Points<T>& points_;
  CacheMemory& memory_;
  Ids block_;
  std::vector<std::unique_ptr<Strip<T>>> strips_;
  Index strip_width_ = 0;
  Index stride_ = 0;
  T* values_ = nullptr;
  std::vector<Index> slot_of_;
  std::vector<Index> position_in_;
  Index next_slot_ = 0;
};

}  // namespace nearplane::svm
