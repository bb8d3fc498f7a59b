// Timing on one device, for the ceilings and for `time_ops`.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "reprise/kernels/device.h"

namespace reprise::detail {

/// Times `work`: by the clock on the CPU, and by events on a GPU.
double seconds_on(Device device, const std::function<void()>& work);

/// Memory for the probes to run over. It bypasses the allocator, whose peak is the user's.
class ProbeBuffer {
 public:
  /// `bytes` is a power of two, and is halved until the device has room.
  ProbeBuffer(Device device, std::int64_t bytes);

  std::int64_t bytes() const { return bytes_; }
  /// Returns the bytes moved.
  double sweep(int passes) const;
  /// Returns the FLOPs done. On a GPU each float of the buffer is a thread.
  double compute(int rounds) const;

 private:
  std::int64_t count() const { return bytes_ / std::int64_t{sizeof(float)}; }

  Device device_;
  std::int64_t bytes_;
  std::shared_ptr<float> data_;
};

/// A buffer larger than the caches, unless the device would take too long to sweep that much.
ProbeBuffer beyond_caches(Device device);

}  // namespace reprise::detail
