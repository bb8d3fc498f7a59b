// The table of GPU models, and the environment variables that configure the emulated machine.
#include "runtime/models.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace reprise::emulator {
namespace {

constexpr Model kModels[] = {
    {75, 40, 1024, 16, 64 << 10, 64 << 10, 4 << 20, 1'590'000, 5'001'000, 256},       // T4
    {86, 68, 1536, 16, 100 << 10, 99 << 10, 5 << 20, 1'710'000, 9'501'000, 320},      // RTX 3080
    {90, 132, 2048, 32, 228 << 10, 227 << 10, 50 << 20, 1'980'000, 2'619'000, 5120},  // H100
};

// The whole number that follows `prefix` in an environment variable, if that is set.
std::optional<int> number_in(const char* variable, std::string_view prefix = {}) {
  const char* const value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return std::nullopt;
  const std::string_view text = value;
  int number = -1;
  if (!text.starts_with(prefix) ||
      std::from_chars(text.begin() + prefix.size(), text.end(), number).ptr != text.end() ||
      number < 0) {
    throw std::invalid_argument(
        fmt::format("{} is \"{}\"; expected {}<number>.", variable, text, prefix));
  }
  return number;
}

}  // namespace

const Model& model_of(int architecture) {
  const Model* const model = std::ranges::find(kModels, architecture, &Model::architecture);
  if (model == std::end(kModels)) {
    throw std::invalid_argument(
        fmt::format("there is no model of sm_{}; choose sm_75, sm_86 or sm_90.", architecture));
  }
  return *model;
}

Machine machine_from_environment() {
  Machine machine;
  try {
    machine.architecture = number_in("REPRISE_EMULATED_GPU", "sm_").value_or(machine.architecture);
    machine.device_count = number_in("REPRISE_EMULATED_DEVICES").value_or(machine.device_count);
    if (const auto megabytes = number_in("REPRISE_EMULATED_MEMORY_MB")) {
      machine.memory_bytes = static_cast<std::size_t>(*megabytes) << 20;
    }
    model_of(machine.architecture);
  } catch (const std::invalid_argument& error) {
    // Exit, since an error code would look like a machine without a GPU, and tests would skip.
    fmt::print(stderr, "emulator: {}\n", error.what());
    std::_Exit(2);
  }
  return machine;
}

}  // namespace reprise::emulator
