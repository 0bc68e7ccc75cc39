// Scratch memory for hot loops.
#pragma once

#include <cstddef>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "core/matrix.hpp"

namespace nearplane {

// An owned array aligned to a cache line. It starts uninitialised, so that pages which are
// never used are never touched. Throws std::bad_alloc, which reaches Python as a MemoryError.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(Index size) : data_(allocate(size)), size_(size) {}
  Buffer(Index size, T value) : Buffer(size) {
    for (T& element : *this) element = value;
  }
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer() { ::operator delete(data_, kAlignment); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  Index size() const { return size_; }
  T& operator[](Index i) { return data_[i]; }
  const T& operator[](Index i) const { return data_[i]; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }

 private:
  static constexpr std::align_val_t kAlignment{64};

  static T* allocate(Index size) {
    if (size < 0 || size > PTRDIFF_MAX / Index{sizeof(T)}) throw std::bad_alloc();
    return static_cast<T*>(::operator new(size * sizeof(T), kAlignment));
  }

  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace nearplane
