// An owner of an anonymous mmap.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <new>

namespace reprise::emulator {

/// Zeroed pages that cost nothing until they are touched.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes, int protection = PROT_READ | PROT_WRITE)
      : bytes_(std::max<std::size_t>(bytes, 1)),
        data_(
            mmap(nullptr, bytes_, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(data_, bytes_); }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  std::size_t bytes_;
  void* data_;
};

}  // namespace reprise::emulator
