#include "core/context.hpp"

#include <utility>

#include "core/pool.hpp"

namespace nearplane {
namespace {

// The monitor takes the GIL, which can mean waiting 5 ms for another Python thread.
constexpr std::chrono::milliseconds kMonitorInterval{40};

}  // namespace

class Context::Loop final : public Job {
 public:
  Loop(Context& context, Index count, const void* task, Invoke invoke)
      : context_(context), count_(count), task_(task), invoke_(invoke) {}

  void work(int slot) noexcept override {
    try {
      for (Index index; (index = next_.fetch_add(1, std::memory_order_relaxed)) < count_;) {
        context_.poll();
        invoke_(task_, index, slot);
      }
    } catch (...) {
      context_.fail(std::current_exception());
    }
  }

  void wait() noexcept override {
    try {
      context_.poll();
    } catch (...) {
      context_.fail(std::current_exception());
    }
  }

 private:
  Context& context_;
  Index count_;
  const void* task_;
  Invoke invoke_;
  std::atomic<Index> next_{0};
};

Context::Context(int threads, Monitor monitor)
    : threads_(std::clamp(threads, 1, kMaxThreads)), monitor_(std::move(monitor)) {
  allocate_exception_state();
}

void Context::poll() {
  throw_if_failed();
  if (!monitor_ || std::this_thread::get_id() != owner_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_check_) return;
  const bool first = next_check_ == decltype(next_check_){};
  next_check_ = now + kMonitorInterval;
  if (!first) monitor_(progress());
}

void Context::run_tasks(Index count, const void* task, Invoke invoke) {
  if (count <= 0) return;
  Loop loop(*this, count, task, invoke);
  run_job(loop, static_cast<int>(std::min<Index>(count, threads_)), threads_);
  // Another thread may have claimed the error and be about to publish it.
  while (error_claimed_.test() && !failed_) std::this_thread::yield();
  throw_if_failed();
}

void Context::fail(std::exception_ptr error) noexcept {
  if (error_claimed_.test_and_set()) return;
  error_ = std::move(error);
  failed_ = true;
}

void Context::throw_if_failed() const {
  if (failed_) std::rethrow_exception(error_);
}

}  // namespace nearplane
