// Choosing, parsing and synchronising a device, and the banner that describes it.
#include "reprise/kernels/device.h"

#include <atomic>
#include <charconv>
#include <ostream>

#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/environment.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/detail/probes.h"
#include "reprise/kernels/detail/system.h"
#include "reprise/kernels/settings.h"

namespace reprise {
namespace {

std::atomic<bool> emulates_bf16 = false;

std::string precision_in_use(Device device) {
  const Precision asked = precision();
  const bool has_it =
      asked == Precision::bf16 ? detail::has_bf16(device) : detail::has_tf32(device);
  if (asked == Precision::fp32 || has_it) return to_string(asked);
  return fmt::format("fp32 (this device has no {})", to_string(asked));
}

}  // namespace

Device Device::cuda(int index) {
  const auto& gpus = detail::cuda::availability();
  if (gpus.device_count == 0) detail::fail("cannot use cuda:{}: {}.", index, gpus.why_none);
  if (index < 0 || index >= gpus.device_count) {
    detail::fail("cannot use cuda:{}: the GPUs here are numbered 0 to {}.", index,
                 gpus.device_count - 1);
  }
  Device device;
  device.gpu_ = static_cast<std::int16_t>(index);
  return device;
}

Device Device::best() { return cuda_device_count() > 0 ? cuda() : cpu(); }

Device Device::parse(std::string_view name) {
  if (name == "auto") return best();
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    int index = 0;
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + kPrefix.size(), end, index);
    if (parsed.ec == std::errc{} && parsed.ptr == end) return cuda(index);
  }
  detail::fail("unknown device \"{}\": use auto, cpu, cuda or cuda:N.", name);
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

int cuda_device_count() { return detail::cuda::availability().device_count; }

constinit thread_local detail::SynchronizeHook detail::synchronize_hook = nullptr;

void synchronize(Device device) {
  if (device.is_cuda() && detail::synchronize_hook != nullptr) {
    return detail::synchronize_hook(device);
  }
  if (device.is_cuda()) detail::cuda::synchronize(device.index());
}

bool detail::has_tf32(Device device) {
  return device.is_cuda() && cuda::has_tensor_cores(device.index());
}

bool detail::has_bf16(Device device) {
  return device.is_cuda() ? has_tf32(device) : emulates_bf16 || cpu::uses_bf16_instructions();
}

bool detail::cpu::uses_bf16_instructions() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16") && instruction_set() == InstructionSet::avx512 &&
         !emulates_bf16;
#else
  return false;
#endif
}

void detail::cpu::emulate_bf16(bool emulates) { emulates_bf16 = emulates; }

detail::Environment detail::environment(Device device) {
  Environment found;
  found.precision = precision_in_use(device);
  found.build_type = std::string_view(REPRISE_BUILD_TYPE).empty() ? "default" : REPRISE_BUILD_TYPE;
  if (device.is_cuda()) {
    const auto& gpu = cuda::properties(device.index());
    found.device_name = gpu.name;
    found.instruction_set = fmt::format("sm_{}", gpu.architecture);
  } else {
    found.device_name = system::processor_name();
    found.instruction_set = to_string(instruction_set());
    found.why_no_gpu =
        cuda_device_count() > 0 ? "the CPU was asked for" : cuda::availability().why_none;
  }
  return found;
}

std::string banner(Device device) {
  const detail::Environment e = detail::environment(device);
  if (device.is_cuda()) {
    return fmt::format("{}: {}, {}, {}, {} build", to_string(device), e.device_name,
                       e.instruction_set, e.precision, e.build_type);
  }
  const int threads = num_threads();
  return fmt::format("{}: {}, {}, {} thread{}, {}, {} build; no GPU used: {}", to_string(device),
                     e.device_name, e.instruction_set, threads, threads == 1 ? "" : "s",
                     e.precision, e.build_type, e.why_no_gpu);
}

}  // namespace reprise
