// Run-time detection of the processor's SIMD instruction sets, and the choice among them.
#include "cpu/runtime/targets.h"
// Highway's headers must follow the choice of targets.
#include <hwy/targets.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "reprise/kernels/detail/fail.h"

namespace reprise {
namespace {

constexpr int kNotChosen = -1;
std::atomic<int> chosen = kNotChosen;

std::string_view variable_name(InstructionSet set) {
  constexpr std::string_view kNames[] = {"portable", "neon", "avx2", "avx512"};
  return kNames[static_cast<int>(set)];
}

std::string supported_names() {
  std::string names;
  for (const InstructionSet set : supported_instruction_sets()) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", variable_name(set));
  }
  return names;
}

InstructionSet default_instruction_set() {
  const std::vector<InstructionSet> supported = supported_instruction_sets();
  const char* variable = std::getenv("REPRISE_ISA");
  if (variable == nullptr || *variable == '\0') return supported.front();
  for (const InstructionSet set : supported) {
    if (variable_name(set) == variable) return set;
  }
  detail::fail("REPRISE_ISA is \"{}\", but this processor offers {}.", variable, supported_names());
}

}  // namespace

std::vector<InstructionSet> supported_instruction_sets() {
#if defined(REPRISE_HOST_TARGET)
  const auto only = REPRISE_HOST_TARGET == HWY_AVX3 ? InstructionSet::avx512 : InstructionSet::avx2;
  if ((hwy::SupportedTargets() & REPRISE_HOST_TARGET) != 0) return {only};
  detail::fail(
      "this build of Reprise is for {} alone, which this processor lacks. `./dev build` makes one "
      "that runs anywhere.",
      to_string(only));
#elif defined(__x86_64__)
  static const auto targets = hwy::SupportedTargets();
  std::vector<InstructionSet> sets;
  if ((targets & HWY_AVX3) != 0) sets.push_back(InstructionSet::avx512);
  if ((targets & HWY_AVX2) != 0) sets.push_back(InstructionSet::avx2);
  sets.push_back(InstructionSet::portable);
  return sets;
#elif defined(__aarch64__)
  return {InstructionSet::neon};
#else
  return {InstructionSet::portable};
#endif
}

void set_instruction_set(InstructionSet set) {
  const std::vector<InstructionSet> supported = supported_instruction_sets();
  if (std::find(supported.begin(), supported.end(), set) == supported.end()) {
    detail::fail("set_instruction_set: this processor has no {}; it offers {}.", to_string(set),
                 supported_names());
  }
  chosen = static_cast<int>(set);
}

InstructionSet instruction_set() {
  if (chosen == kNotChosen) chosen = static_cast<int>(default_instruction_set());
  return static_cast<InstructionSet>(chosen.load());
}

std::string to_string(InstructionSet set) {
  constexpr const char* kNames[] = {"portable", "NEON", "AVX2", "AVX-512"};
  return kNames[static_cast<int>(set)];
}

}  // namespace reprise
