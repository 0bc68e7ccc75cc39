// Concurrent, nested, failing and cancelled loops, for ThreadSanitizer: `.ci/sanitize thread`.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/context.hpp"

namespace {

using nearplane::Context;
using nearplane::Index;

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

// The totals are plain integers, so two threads in one slot would be reported as a race.
Index sum_below(Context& context, Index count) {
  std::vector<Index> totals(context.threads());
  context.parallel_for(count, [&](Index index, int slot) { totals.at(slot) += index; });
  return std::accumulate(totals.begin(), totals.end(), Index{0});
}

void nested_loops_run_every_task_once(int threads) {
  Context context(threads);
  std::vector<Index> sums(9);
  context.parallel_for(9, [&](Index index, int) { sums[index] = sum_below(context, 10 * index); });
  for (Index i = 0; i < 9; ++i) expect(sums[i] == 10 * i * (10 * i - 1) / 2, "nested sum");
}

template <class Task>
void expect_error(Context& context, const Task& task) {
  try {
    context.parallel_for(64, task);
  } catch (const std::runtime_error&) {
    return;
  }
  expect(false, "the error reaches the caller");
}

void errors_reach_the_caller(int threads) {
  Context context(threads);
  expect_error(context, [](Index index, int) {
    if (index % 8 == 7) throw std::runtime_error("task");
  });
}

void the_monitor_stops_endless_tasks(int threads) {
  Context context(threads, [](Index) { throw std::runtime_error("interrupt"); });
  expect_error(context, [&](Index, int) {
    for (;; context.advance(1)) context.poll();
  });
}

}  // namespace

int main() {
  std::vector<std::jthread> callers;
  for (const int threads : {1, 2, 3, 7}) {
    callers.emplace_back([threads] {
      for (int round = 0; round < 2000; ++round) {
        nested_loops_run_every_task_once(threads);
        errors_reach_the_caller(threads);
        if (round % 200 == 0) the_monitor_stops_endless_tasks(threads);
        // Long enough for the workers to fall asleep.
        if (round % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
    });
  }
  callers.clear();
  std::puts("The pool passed.");
}
