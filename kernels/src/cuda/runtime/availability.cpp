// Which GPUs can be used, and if none, why. Nothing here creates a context.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "cuda/runtime/check.h"
#include "cuda/runtime/driver_report.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail::cuda {
namespace {

constexpr int kOldestArchitecture = 75;

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string explain_absence(const DriverReport& report) {
  // The runtime gives one code for a driver that is missing and for one that is too old.
  if (report.status == cudaErrorStubLibrary ||
      (report.status == cudaErrorInsufficientDriver && report.version == 0)) {
    return "no NVIDIA driver was found; install one, or give the container --gpus all";
  }
  if (report.status == cudaErrorInsufficientDriver) {
    return fmt::format(
        "the NVIDIA driver supports CUDA {} and this build needs {}; update the driver, or build "
        "with an older toolkit",
        version_text(report.version), version_text(CUDART_VERSION));
  }
  if (report.status != cudaSuccess && report.status != cudaErrorNoDevice) {
    return fmt::format("the NVIDIA driver did not start ({}); check nvidia-smi",
                       cudaGetErrorString(report.status));
  }
  if (!report.architectures.empty()) {
    return fmt::format(
        "the GPU is sm_{} and the oldest supported is sm_{}; use a newer one, chosen with "
        "CUDA_VISIBLE_DEVICES if there are several",
        report.architectures.front(), kOldestArchitecture);
  }
  if (report.visible_devices != nullptr) {
    return fmt::format("CUDA_VISIBLE_DEVICES=\"{}\" leaves no GPU visible; unset it",
                       report.visible_devices);
  }
  return "the NVIDIA driver found no GPU; check that nvidia-smi lists one";
}

DriverReport ask_driver() {
  DriverReport report{.visible_devices = std::getenv("CUDA_VISIBLE_DEVICES")};
  cudaDriverGetVersion(&report.version);
  int count = 0;
  report.status = cudaGetDeviceCount(&count);
  for (int device = 0; device < count && report.status == cudaSuccess; ++device) {
    int major = 0;
    int minor = 0;
    report.status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    if (report.status != cudaSuccess) break;
    report.status = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    report.architectures.push_back(10 * major + minor);
  }
  return report;
}

Properties ask_properties(int device) {
  cudaDeviceProp found{};
  check(cudaGetDeviceProperties(&found, device), "device", "cudaGetDeviceProperties");
  return {.name = found.name,
          .architecture = 10 * found.major + found.minor,
          .multiprocessors = found.multiProcessorCount,
          .memory_bytes = found.totalGlobalMem,
          .shared_bytes_per_block = found.sharedMemPerBlockOptin};
}

}  // namespace

Availability interpret(const DriverReport& report) {
  // Devices keep CUDA's numbers, so the usable ones end at the first that is too old.
  const auto too_old = std::ranges::find_if(
      report.architectures, [](int architecture) { return architecture < kOldestArchitecture; });
  const auto usable = static_cast<int>(too_old - report.architectures.begin());
  if (report.status == cudaSuccess && usable > 0) return {.device_count = usable};
  return {.why_none = explain_absence(report)};
}

const Availability& availability() {
  static const Availability answer = interpret(ask_driver());
  return answer;
}

const Properties& properties(int device) {
  static std::mutex mutex;
  static std::map<int, Properties> known;
  const std::scoped_lock lock(mutex);
  if (!known.contains(device)) known.emplace(device, ask_properties(device));
  return known.at(device);
}

}  // namespace reprise::detail::cuda
