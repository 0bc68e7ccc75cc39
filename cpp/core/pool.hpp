// The process-wide worker threads. Use them through Context::parallel_for.
#pragma once

namespace nearplane {

inline constexpr int kMaxThreads = 512;

// Work that any number of threads can join.
class Job {
 public:
  // Takes tasks until none is left. `slot` is 0 for the caller and differs between threads.
  virtual void work(int slot) noexcept = 0;
  // Called now and then on the caller while it waits for the others to finish.
  virtual void wait() noexcept = 0;

 protected:
  ~Job() = default;
};

// A thread's first exception allocates thread-local storage, and glibc aborts if it cannot. Doing
// that ahead of time lets std::bad_alloc be thrown when memory has run out.
void allocate_exception_state();

// Runs `job` on the calling thread and on up to `wanted - 1` idle workers, whose slots are below
// `threads`. Busy workers are passed over, so nested and concurrent calls never block each other.
void run_job(Job& job, int wanted, int threads);

}  // namespace nearplane
