// Device timers, and the buffers over which the bandwidth and arithmetic probes run.
#include "profile/test_bed.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/probes.h"

namespace reprise::detail {
namespace {

constexpr std::int64_t kLeastBytes = kProbeGranule * sizeof(float);

std::shared_ptr<float> allocate_floats(Device device, std::size_t bytes) {
  void* memory = device.is_cpu() ? cpu::allocate(bytes) : cuda::allocate(device.index(), bytes);
  if (memory == nullptr) return nullptr;
  return {static_cast<float*>(memory), [device, bytes](float* data) {
            device.is_cpu() ? cpu::release(data, bytes) : cuda::release(device.index(), data);
          }};
}

kernels::CudaStream stream_of(Device device) {
  kernels::CudaStream stream = cuda::compute_stream(device.index());
  stream.op = "measure_ceilings";
  return stream;
}

double wall_seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

double seconds_on(Device device, const std::function<void()>& work) {
  if (device.is_cpu()) return wall_seconds(work);
  cuda::Event start(device.index());
  cuda::Event stop(device.index());
  start.record();
  work();
  stop.record();
  return stop.seconds_since(start);
}

ProbeBuffer::ProbeBuffer(Device device, std::int64_t bytes) : device_(device), bytes_(bytes) {
  while ((data_ = allocate_floats(device, bytes_)) == nullptr) {
    if (bytes_ <= kLeastBytes) fail("measure_ceilings: {} has no memory left.", device);
    bytes_ /= 2;
  }
  if (device.is_cpu()) {
    std::memset(data_.get(), 0, bytes_);
  } else {
    compute(0);
  }
}

double ProbeBuffer::sweep(int passes) const {
  device_.is_cpu() ? cpu::probe_memory(data_.get(), count(), passes)
                   : cuda::probe_memory(stream_of(device_), data_.get(), count(), passes);
  return 2.0 * passes * static_cast<double>(bytes_);
}

double ProbeBuffer::compute(int rounds) const {
  return device_.is_cpu()
             ? cpu::probe_arithmetic(rounds)
             : cuda::probe_arithmetic(stream_of(device_), data_.get(), count(), rounds);
}

ProbeBuffer beyond_caches(Device device) {
  constexpr std::int64_t kMostBytes = std::int64_t{128} << 20;
  constexpr std::int64_t kTrialBytes = std::int64_t{256} << 10;
  constexpr double kLongestSweep = 0.25;
  const ProbeBuffer trial(device, kTrialBytes);
  const auto sweep = [&] { seconds_on(device, [&] { trial.sweep(1); }); };
  const double seconds = std::min({wall_seconds(sweep), wall_seconds(sweep), wall_seconds(sweep)});
  std::int64_t bytes = kMostBytes;
  while (bytes > kTrialBytes &&
         seconds * static_cast<double>(bytes) > kLongestSweep * kTrialBytes) {
    bytes /= 2;
  }
  return {device, bytes};
}

}  // namespace reprise::detail
