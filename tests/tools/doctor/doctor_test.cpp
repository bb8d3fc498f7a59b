#include "doctor/doctor.h"

#include <algorithm>

#include "core/explain/recorded.h"
#include "doctor/comparison.h"
#include "support/assertions.h"
#include "support/device.h"

namespace reprise::test {
namespace {

struct Outcome {
  int status;
  std::string output, errors;
};

Outcome run_doctor(const std::vector<std::string>& arguments) {
  std::vector<const char*> argv{"reprise-doctor"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = doctor::run(static_cast<int>(argv.size()), argv.data());
  return {status, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

TEST(Doctor, DescribesAndChecksEachDevice) {
  const Outcome outcome = run_doctor({});
  EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
  EXPECT_TRUE(contains(outcome.output, {"commit", "compiler", "usable", "GFLOP/s", "GB/s",
                                        "9 of 9 pass", to_string(test_device()) + ": "}));
}

TEST(Doctor, WritesTheTableAsMarkdownAndCsv) {
  const TemporaryFolder folder;
  const Outcome outcome = run_doctor({"table", "--batch-size", "2", "--hidden", "4", "--seq-length",
                                      "2", "--workers", "0,1", "--seconds", "0", "--device",
                                      to_string(test_device()), "--csv", folder / "table.csv"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_TRUE(
      contains(outcome.output, {"| steps_per_s |", "| 2 | 4 | 2 | 0 | ", "| 2 | 4 | 2 | 1 | "}));
  const std::string csv = read_file(folder / "table.csv");
  EXPECT_TRUE(contains(csv, {"batch_size,hidden,seq_length,workers,steps_per_s", "\n2,4,2,1,"}));
  EXPECT_EQ(std::ranges::count(csv, '\n'), 3);
}

TEST(Doctor, RefusesWrongUsage) {
  EXPECT_EQ(run_doctor({"cure"}).status, 2);
  EXPECT_EQ(run_doctor({"compare", "one.json"}).status, 2);
  for (const char* list : {"0", "1,", "1;2", "x", "99999999999999999999"}) {
    EXPECT_EQ(run_doctor({"table", "--hidden", list}).status, 2) << list;
  }
}

TEST(Compare, PinsARunOnOneCoreOnItsCores) {
  const doctor::Comparison found = doctor::compare(recorded("healthy"), recorded("one_core"));
  EXPECT_GT(found.change(), 0.3);
  EXPECT_TRUE(contains(found.cause, {"the same work", "usable_cores 2 -> 1"}));
  EXPECT_TRUE(contains(found.parts.at(0).name, {"lstm"}));
}

TEST(Compare, PinsASlowedLoaderOnTheLoader) {
  const doctor::Comparison found =
      doctor::compare(recorded("fast_loader"), recorded("slow_loader"));
  EXPECT_TRUE(found.cause.starts_with("the loader")) << found.cause;
  EXPECT_EQ(found.parts.at(0).name, "loader wait");
  EXPECT_TRUE(contains(to_string(found), {"slower, beyond the noise", "memory_cache_mb"}));
}

TEST(Compare, NamesTheOneOpThatSlowed) {
  const Profile before = recorded("healthy");
  Profile after = before;
  after.ops.back().seconds += before.loop_seconds;
  after.step_seconds += before.loop_seconds;
  after.loop_seconds *= 2;
  for (StepSample& step : after.step_samples) step.loop_seconds *= 2;
  const doctor::Comparison found = doctor::compare(before, after);
  EXPECT_NEAR(found.change(), 1, 1e-9);
  EXPECT_TRUE(contains(found.cause, {"most of all " + after.ops.back().op}));
}

TEST(Compare, BlamesNothingWithinNoise) {
  const Profile before = recorded("healthy");
  Profile after = before;
  // Slower by a fifth on the whole, but in stretches that differ by much more.
  for (std::size_t i = 0; i < after.step_samples.size(); ++i) {
    after.step_samples[i].loop_seconds *= 2 * i < after.step_samples.size() ? 0.6 : 1.8;
  }
  const doctor::Comparison found = doctor::compare(before, after);
  EXPECT_GT(found.change(), 0.1);
  EXPECT_FALSE(found.is_beyond_noise());
  EXPECT_EQ(found.cause, "");

  after.loader.wait_seconds = before.loader.wait_seconds + 0.15 * after.loop_seconds;
  EXPECT_TRUE(contains(doctor::compare(before, after).cause, {"the loader", "waits 15 %"}));
}

TEST(Compare, IsAGate) {
  const std::string fast = recorded_path("healthy"), slow = recorded_path("one_core");
  EXPECT_EQ(run_doctor({"compare", fast, slow}).status, 0);
  EXPECT_EQ(run_doctor({"compare", fast, slow, "--fail-above", "500"}).status, 0);
  EXPECT_EQ(run_doctor({"compare", slow, fast, "--fail-above", "0"}).status, 0);
  const Outcome failed = run_doctor({"compare", fast, slow, "--fail-above", "10"});
  EXPECT_EQ(failed.status, 1);
  EXPECT_TRUE(contains(failed.errors, {"one_core.json is ", "--fail-above is 10"}));
}

TEST(Compare, RefusesARunWithoutSteps) {
  const TemporaryFolder folder;
  save_profile({}, folder / "empty.json");
  const Outcome outcome = run_doctor({"compare", recorded_path("healthy"), folder / "empty.json"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.errors, {"empty.json", "0 steps", "Run longer"}));
}

}  // namespace
}  // namespace reprise::test
