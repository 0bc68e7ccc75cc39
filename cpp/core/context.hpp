// What every long computation takes first: its threads, its cancellation and its progress.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <thread>

#include "core/matrix.hpp"

namespace nearplane {

// One call from Python. All methods may be used from any thread of that call.
class Context {
 public:
  // Receives the progress so far, every few hundredths of a second, on the thread that made the
  // context. It cancels the computation by throwing.
  using Monitor = std::function<void(Index progress)>;

  explicit Context(int threads, Monitor monitor = {});

  int threads() const { return threads_; }
  void advance(Index steps) { progress_.fetch_add(steps, std::memory_order_relaxed); }
  Index progress() const { return progress_.load(std::memory_order_relaxed); }

  // Throws if Ctrl-C was pressed or another task has failed. It takes about 25 ns; a loop that
  // can run for more than a few milliseconds must call it.
  void poll();

  // Calls task(index, slot) for each index in [0, count), handing them out in order and polling
  // between them. `slot` is below threads() and differs between the tasks of this loop that run
  // at once: use it to pick scratch memory, never to group a floating-point sum. Loops may nest.
  // An exception from a task cancels the whole context and is rethrown here.
  template <class Task>
  void parallel_for(Index count, const Task& task) {
    if (count == 1) return task(Index{0}, 0);
    run_tasks(count, &task, [](const void* erased, Index index, int slot) {
      (*static_cast<const Task*>(erased))(index, slot);
    });
  }

  // Calls task(begin, end, slot) on consecutive blocks of [0, size). For the same bits on any
  // number of threads, choose `block` from the data alone, keep one partial sum a block (its
  // number is begin / block) and add them in order.
  template <class Task>
  void parallel_blocks(Index size, Index block, const Task& task) {
    parallel_for(ceil_div(size, block), [&](Index index, int slot) {
      task(index * block, std::min(size, (index + 1) * block), slot);
    });
  }

 private:
  using Invoke = void (*)(const void* task, Index index, int slot);
  class Loop;

  void run_tasks(Index count, const void* task, Invoke invoke);
  void fail(std::exception_ptr error) noexcept;
  void throw_if_failed() const;

  int threads_;
  Monitor monitor_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<bool> failed_{false};
  std::atomic_flag error_claimed_;
  std::exception_ptr error_;
  // Written often, so kept off the cache line that every thread polls.
  alignas(64) std::atomic<Index> progress_{0};
  std::chrono::steady_clock::time_point next_check_{};
};

}  // namespace nearplane
