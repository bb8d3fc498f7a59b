#include "examples/example_run.h"

#include <gtest/gtest.h>

#include "support/device.h"
#include "support/files.h"

namespace reprise::test {

Flags with_tables() {
  static const TemporaryFolder folder;
  return {"--profile", folder / "profile.json"};
}

ExampleRun run_example(Program program, const Flags& flags) {
  const TemporaryFolder folder;
  const std::filesystem::path json = folder / "results.json";
  const Flags usual{"--device", to_string(test_device()), "--precision", "fp32", "--json", json};
  const Flags words = Flags{"example"} + usual + flags;
  std::vector<const char*> argv;
  argv.reserve(words.size());
  for (const std::string& word : words) argv.push_back(word.c_str());

  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  return {.status = program(static_cast<int>(argv.size()), argv.data()),
          .output = testing::internal::GetCapturedStdout(),
          .errors = testing::internal::GetCapturedStderr(),
          .json = exists(json) ? nlohmann::json::parse(read_file(json)) : nlohmann::json()};
}

}  // namespace reprise::test
