#include "core/pool.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace nearplane {
namespace {

using namespace std::chrono_literals;

// Waking a sleeping thread costs tens of microseconds, more than the gap between the loops of
// an iterative solver, so a thread spins for about that long before it sleeps.
constexpr auto kSpinTime = 200us;
constexpr auto kWaitInterval = 10ms;

template <class Ready>
bool spin_until(Ready ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#else
      __asm__ volatile("yield");
#endif
    }
    // With more threads than cores, the thread we are waiting for may need this one.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// One caller's request to one worker. The caller owns it.
struct Offer {
  Job* job;
  std::atomic<bool> done;
};

class alignas(128) Worker {
 public:
  bool accept(Offer& offer) {
    if (!change(nullptr, &offer)) return false;
    wake();
    return true;
  }

  // Withdraws the offer if the worker has not started, so that a late wake-up delays nobody.
  void finish(Offer& offer) {
    if (change(&offer, nullptr)) return;
    while (!await([&] { return offer.done.load(); }, kWaitInterval)) offer.job->wait();
  }

  [[noreturn]] void serve(int slot) {
    allocate_exception_state();
    for (;;) {
      Offer* offer = nullptr;
      if (!await([&] { return (offer = offer_) != nullptr; }, 1h)) continue;
      if (!change(offer, &busy_)) continue;
      offer->job->work(slot);
      offer_ = nullptr;
      offer->done = true;
      wake();
    }
  }

 private:
  bool change(Offer* from, Offer* to) { return offer_.compare_exchange_strong(from, to); }

  void wake() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  // May return false early: a worker woken for a withdrawn offer then spins for the next one.
  template <class Ready>
  bool await(Ready ready, std::chrono::milliseconds timeout) {
    if (spin_until(ready)) return true;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!ready()) changed_.wait_for(lock, timeout);
    --sleepers_;
    return ready();
  }

  std::atomic<Offer*> offer_{nullptr};  // Null when idle, &busy_ while working.
  std::atomic<int> sleepers_{0};
  Offer busy_{};
  std::mutex mutex_;
  std::condition_variable changed_;
};

class Pool {
 public:
  // The worker for `slot`, started on first use; null if the system has no thread to give.
  Worker* worker(int slot) {
    if (Worker* existing = workers_[slot]) return existing;
    const std::lock_guard lock(mutex_);
    if (workers_[slot] == nullptr) {
      try {
        auto fresh = std::make_unique<Worker>();
        std::thread(&Worker::serve, fresh.get(), slot).detach();
        workers_[slot] = fresh.release();
      } catch (const std::exception&) {
        return nullptr;
      }
    }
    return workers_[slot];
  }

 private:
  std::array<std::atomic<Worker*>, kMaxThreads> workers_{};
  std::mutex mutex_;
};

// Never destroyed, as its threads outlive the interpreter. A forked child has none of the
// parent's threads, and their mutexes may be locked, so it starts with a new pool.
Pool* pool = [] {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif
  return new Pool;
}();

}  // namespace

void allocate_exception_state() {
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
}

void run_job(Job& job, int wanted, int threads) {
  struct Member {
    Worker* worker;
    Offer offer;
  };
  std::vector<Member> team(wanted - 1);
  std::size_t size = 0;
  for (int slot = 1; slot < threads && size < team.size(); ++slot) {
    Member& member = team[size];
    member.worker = pool->worker(slot);
    if (member.worker == nullptr) break;
    member.offer.job = &job;
    if (member.worker->accept(member.offer)) ++size;
  }
  job.work(0);
  for (std::size_t i = 0; i < size; ++i) team[i].worker->finish(team[i].offer);
}

}  // namespace nearplane
