// What the profiler needs of the devices: loops that run at their limits, and ways to watch them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reprise/kernels/kernel.h"

namespace reprise::detail {

/// If set, the hook waits for the GPU in place of `synchronize`.
using SynchronizeHook = void (*)(Device);
extern constinit thread_local SynchronizeHook synchronize_hook;

/// A memory probe's count is a multiple of this.
inline constexpr std::int64_t kProbeGranule = 1024;

namespace cpu {

/// Multiply-adds in registers, on every thread. Returns the FLOPs done.
double probe_arithmetic(int rounds);
/// Reads half of `count` floats and writes the other half, as a kernel would, 2 `passes` times.
void probe_memory(float* data, std::int64_t count, int passes);

}  // namespace cpu

namespace cuda {

/// Multiply-adds in registers, with a thread for each float of `sink`. Returns the FLOPs done.
double probe_arithmetic(const kernels::CudaStream& stream, float* sink, std::int64_t count,
                        int rounds);
/// Reads and writes each of `count` floats `passes` times. The floats must have been written
/// already, for example by `probe_arithmetic`.
void probe_memory(const kernels::CudaStream& stream, float* data, std::int64_t count, int passes);

/// A GPU at one moment. A figure that its driver does not give is 0.
struct GpuStatus {
  int processes = 0;  ///< Those that compute on it, this one included.
  double clock_lost_to_power = 0, clock_lost_to_heat = 0;  ///< Shares of its highest clock.
};
/// Nothing without NVML.
std::optional<GpuStatus> read_gpu_status(int device);

/// NVTX ranges. They cost next to nothing unless a tool is attached.
void push_range(const char* name);
void pop_range();

/// The versions of the driver, the runtime, cuBLASLt, cuSPARSE and cuDNN. It opens the libraries.
std::vector<std::pair<std::string, std::string>> versions();

}  // namespace cuda
}  // namespace reprise::detail
