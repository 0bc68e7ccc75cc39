#include "svm/row_cache.hpp"

#include <algorithm>

#include "svm/expansion.hpp"
#include "svm/large_buffer.hpp"

namespace nearplane::svm {
namespace {

// Less work than this, in values times features, is done before another thread could start.
constexpr Index kParallelWork = 1 << 19;

// Each thread keeps to a run of strips, which then stay in its own cache.
template <class Task>
void for_each_strip(Context& context, Index strips, Index work, const Task& task) {
  const Index run = work < kParallelWork ? strips : ceil_div(strips, context.threads());
  context.parallel_blocks(strips, run, [&](Index begin, Index end, int) {
    for (Index s = begin; s < end; ++s) task(s);
  });
}

}  // namespace

std::byte* CacheMemory::reserve(Index bytes) {
  if (bytes_.size() < bytes) {
    bytes_ = Buffer<std::byte>();
    bytes_ = large_buffer<std::byte>(bytes);
  }
  return bytes_.data();
}

template <class T>
void RowCache<T>::reset(Ids block) {
  block_ = block;
  const Index size = std::ssize(block);
  // The extra line keeps the rows of a batch out of each other's cache sets.
  stride_ = round_up(size, kPadding) + 64 / sizeof(T);
  const Index row_bytes = stride_ * sizeof(T);
  const Index slots = std::min(size, std::max(memory_.limit_bytes() / row_bytes, kLargestBatch));
  values_ = reinterpret_cast<T*>(memory_.reserve(slots * row_bytes));
  slot_of_.assign(size, -1);
  position_in_.assign(slots, -1);
  next_slot_ = 0;

  strip_width_ = task_width(context_, points_, size);
  const Index strips = ceil_div(size, strip_width_);
  while (std::ssize(strips_) < strips) strips_.push_back(points_.new_strip());
  for_each_strip(context_, strips, 8 * size * points_.cost(), [&](Index s) {
    const Index begin = s * strip_width_;
    strips_[s]->assign(points_, block.subspan(begin, std::min(strip_width_, size - begin)));
  });
}

template <class T>
void RowCache<T>::compute(Ids positions) {
  const Index count = std::ssize(positions), size = std::ssize(block_);
  if (next_slot_ + count > std::ssize(position_in_)) next_slot_ = 0;
  T* out = values_ + next_slot_ * stride_;
  Index rows[kLargestBatch];
  for (Index r = 0; r < count; ++r, ++next_slot_) {
    const Index evicted = std::exchange(position_in_[next_slot_], positions[r]);
    if (evicted >= 0) slot_of_[evicted] = -1;
    slot_of_[positions[r]] = next_slot_;
    rows[r] = block_[positions[r]];
    // A narrow instruction set's panels stop short of the padding.
    std::fill(out + r * stride_ + size, out + (r + 1) * stride_, T{0});
  }
  const Index work = count * size * points_.cost();
  if (work > kParallelWork / 8) context_.poll();
  for_each_strip(context_, ceil_div(size, strip_width_), work, [&](Index s) {
    strips_[s]->fill({rows, positions.size()}, out + s * strip_width_, stride_);
  });
}

template class RowCache<float>;
template class RowCache<double>;

}  // namespace nearplane::svm
