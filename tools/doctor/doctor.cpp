// Picks reprise-doctor's command. With none, it prints all that a bug report should say about this
// machine: the build, the devices, their measured ceilings and a self-check.
#include "doctor/doctor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <reprise/reprise.h>

#include <string_view>

#include "common/command_line.h"
#include "common/commit.h"
#include "doctor/self_check.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/probes.h"

namespace doctor {
namespace {

using namespace reprise;

void print_row(std::string_view label, std::string_view text) {
  fmt::print("  {:<16} {}\n", label, text);
}

void describe_build() {
  const Machine cpu = machine(Device::cpu());
  fmt::print("Reprise {}\n", cpu.version);
  print_row("commit", examples::commit());
  print_row("compiler", cpu.compiler);
  print_row("build", cpu.build_type + (cpu.is_optimized ? "" : ", not optimised"));
  for (const auto& [name, version] : detail::cuda::versions()) print_row(name, version);
  if (cuda_device_count() == 0) print_row("GPU", "none: " + cpu.why_no_gpu);
}

void describe(Device device) {
  const Machine found = machine(device);
  fmt::print("{}: {}\n", found.device, found.device_name);
  if (device.is_cpu()) {
    print_row("instruction set", found.instruction_set);
    print_row("cores", fmt::format("{} usable, {} in use", found.usable_cores, found.threads));
  } else {
    const detail::cuda::Properties& gpu = detail::cuda::properties(device.index());
    print_row("architecture", fmt::format("{}, {} multiprocessors, {} MiB", found.instruction_set,
                                          gpu.multiprocessors, gpu.memory_bytes >> 20));
  }
  const auto ceilings_in = [&](Precision precision) {
    const PrecisionScope scope(precision);
    return measure_ceilings(device);
  };
  const Ceilings ceilings = ceilings_in(Precision::tf32);
  std::string arithmetic = fmt::format("{:.1f} GFLOP/s", 1e-9 * ceilings.flops_per_second);
  if (found.has_tf32) {
    arithmetic += fmt::format(", and {:.1f} in TF32", 1e-9 * ceilings.tf32_flops_per_second);
  }
  if (found.has_bf16) {
    arithmetic += fmt::format(", and {:.1f} in bf16",
                              1e-9 * ceilings_in(Precision::bf16).bf16_flops_per_second);
  }
  print_row("arithmetic", arithmetic);
  print_row("bandwidth", fmt::format("{:.1f} GB/s from memory, {:.1f} from cache",
                                     1e-9 * ceilings.memory_bytes_per_second,
                                     1e-9 * ceilings.cache_bytes_per_second));
  if (device.is_cuda())
    print_row("launch", fmt::format("{:.1f} us", 1e6 * ceilings.launch_seconds));
  // With a GPU that works, it is no fault that the CPU can be used too.
  Profile setup{.machine = found};
  setup.machine.has_gpu = found.has_gpu && cuda_device_count() == 0;
  for (const Finding& problem : diagnose(setup).problems) {
    print_row("problem", fmt::format("{}. {}", problem.verdict, problem.evidence));
  }
}

/// Returns how many checks failed.
std::size_t check(Device device) {
  std::vector<std::string> passed;
  const std::vector<CheckResult> results = self_check(device);
  for (const CheckResult& result : results) {
    if (result.failure.empty()) {
      passed.push_back(result.name);
    } else {
      print_row("FAILED", fmt::format("{}: {}", result.name, result.failure));
    }
  }
  print_row("self-check", fmt::format("{} of {} pass: {}", passed.size(), results.size(),
                                      fmt::join(passed, ", ")));
  return results.size() - passed.size();
}

}  // namespace

int run_checkup(int argc, const char* const* argv) {
  examples::CommandLine command_line(
      "reprise-doctor",
      "Describes, measures and checks this machine. Its other commands, each with a --help:\n"
      "  reprise-doctor compare OLD NEW   why one run is slower than another\n"
      "  reprise-doctor table             an LSTM's steps a second, by size and workers\n");
  return command_line.run(argc, argv, [] {
    describe_build();
    std::size_t failures = 0;
    for (int gpu = -1; gpu < cuda_device_count(); ++gpu) {
      const Device device = gpu < 0 ? Device::cpu() : Device::cuda(gpu);
      describe(device);
      failures += check(device);
    }
    if (failures > 0)
      throw Error(fmt::format("{} checks failed. Please report this output.", failures));
  });
}

int run(int argc, const char* const* argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "compare") return run_compare(argc - 1, argv + 1);
  if (command == "table") return run_table(argc - 1, argv + 1);
  return run_checkup(argc, argv);
}

}  // namespace doctor
