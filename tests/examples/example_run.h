// Runs an example's whole program inside the test, so that it meets the emulator too.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace reprise::test {

using Program = int (*)(int argc, const char* const* argv);
using Flags = std::vector<std::string>;

struct ExampleRun {
  int status;
  std::string output, errors;
  nlohmann::json json;  ///< What --json wrote; null if the run did not get that far.

  double metric(const std::string& name) const { return json.at("metrics").at(name); }
};

/// On the test's device and in float32, as the CPU's losses are, unless the flags say otherwise.
ExampleRun run_example(Program program, const Flags& flags);

/// Makes a run end with the tables of its profile.
Flags with_tables();

inline Flags operator+(Flags flags, const Flags& more) {
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

}  // namespace reprise::test
