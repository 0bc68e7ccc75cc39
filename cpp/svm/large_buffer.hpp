// Scratch memory of many megabytes.
#pragma once

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "core/buffer.hpp"

namespace nearplane::svm {

// Touching a fresh 4 kB page costs more than computing the kernel values that fill it, so this
// asks for huge pages.
template <class T>
Buffer<T> large_buffer(Index size) {
  Buffer<T> buffer(size);
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t kHugePage = 2 << 20;
  const auto begin =
      (reinterpret_cast<std::uintptr_t>(buffer.begin()) + kHugePage - 1) & -kHugePage;
  const auto end = reinterpret_cast<std::uintptr_t>(buffer.end()) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
  return buffer;
}

}  // namespace nearplane::svm
