// The thread-local workspace of the CPU's convolutions.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/conv/lane_map.h"

namespace reprise::detail::cpu {

/// What a thread keeps from one convolution task to the next, so that none allocates.
struct Workspace {
  LaneMap source, target;

  static Workspace& of_this_thread();

  /// Aligned, uninitialised arrays of these sizes. They last until the next call.
  template <class... Sizes>
  std::array<float*, sizeof...(Sizes)> floats(Sizes... sizes) {
    float* next = reserve((padded(sizes) + ...));
    return {(next += padded(sizes)) - padded(sizes)...};
  }

 private:
  static constexpr std::int64_t kLine = 16;
  struct alignas(kLine * sizeof(float)) Line {
    float values[kLine];
  };

  static std::int64_t padded(std::int64_t size) { return (size + kLine - 1) / kLine * kLine; }
  float* reserve(std::int64_t size);

  std::vector<Line> lines_;
};

inline Workspace& Workspace::of_this_thread() {
  thread_local Workspace workspace;
  return workspace;
}

inline float* Workspace::reserve(std::int64_t size) {
  const auto count = static_cast<std::size_t>(size / kLine);
  if (count > lines_.size()) lines_ = std::vector<Line>(count);
  return reinterpret_cast<float*>(lines_.data());
}

}  // namespace reprise::detail::cpu
