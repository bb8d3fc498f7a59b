// Devices: naming the CPU or a GPU, choosing one, and waiting for its work.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace reprise {

/// Where a tensor lives: the CPU or one GPU.
class Device {
 public:
  /// The CPU.
  constexpr Device() = default;

  static constexpr Device cpu() { return {}; }
  /// Throws, giving the cause, if that GPU cannot be used.
  static Device cuda(int index = 0);
  /// The first GPU if one can be used, and otherwise the CPU. `banner` says which, and why.
  static Device best();
  /// Takes "auto", "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view name);

  constexpr bool is_cpu() const { return gpu_ < 0; }
  constexpr bool is_cuda() const { return gpu_ >= 0; }
  /// The GPU's number, or 0 for the CPU.
  constexpr int index() const { return is_cpu() ? 0 : gpu_; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  std::int16_t gpu_ = -1;
};

/// "cpu" or "cuda:0"
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

/// The number of GPUs that can be used.
int cuda_device_count();

/// Waits for the work queued on `device`, and throws if one of its kernels met a bad index.
void synchronize(Device device);

/// One line on what a run on `device` really uses. `machine(device)` has its parts.
std::string banner(Device device);

}  // namespace reprise
