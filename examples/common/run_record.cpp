// Writes and reads a checkpoint's settings, and compares them with the flags.
#include "common/run_record.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <vector>

#include "reprise/core/tensor_files.h"

namespace examples {
namespace {

std::string name_of(const std::string& flag) {
  std::string name = flag.substr(2);
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace

RunRecord record_of(const CommandLine& flags) {
  RunRecord record;
  for (const FlagState& state : flags.states()) {
    std::string& text = record[name_of(state.flag)] = state.text;
    std::ranges::replace(text, '\n', ' ');
  }
  return record;
}

std::string to_text(const RunRecord& record) {
  std::string text;
  for (const auto& [name, value] : record) text += fmt::format("{} {}\n", name, value);
  return text;
}

RunRecord read_record(const std::filesystem::path& file) {
  const reprise::TensorMap tensors = reprise::load_tensors(file);
  const auto found = tensors.find("config/value");
  if (found == tensors.end()) return {};
  const auto bytes = found->second.to_vector<std::uint8_t>();
  std::istringstream lines(std::string(bytes.begin(), bytes.end()));
  RunRecord record;
  for (std::string name, value; std::getline(lines, name, ' ') && std::getline(lines, value);) {
    record[name] = value;
  }
  return record;
}

void check_changed_flags(const RunRecord& before, const CommandLine& flags, bool has_finished,
                         const std::filesystem::path& file) {
  const RunRecord now = record_of(flags);
  for (const FlagState& state : flags.states()) {
    const std::string name = name_of(state.flag);
    const auto was = before.find(name);
    if (was == before.end() || was->second == now.at(name)) continue;
    const bool is_still_auto = was->second == "auto" && !flags.has(state.flag);
    if (state.role == Role::free || (state.role == Role::future && !has_finished) ||
        is_still_auto) {
      fmt::print("  {} was \"{}\", and is now \"{}\"\n", name, was->second, state.text);
      continue;
    }
    throw reprise::Error(fmt::format(
        "{} is of a {}run with {} \"{}\", and this one has \"{}\". Give that flag as before, {}or "
        "--resume another folder.",
        file.string(), state.role == Role::future ? "finished " : "", state.flag, was->second,
        state.text, state.role == Role::future ? "ask for more epochs, " : ""));
  }
}

}  // namespace examples
