// What examples/common/training_run.h gives every example.
#include <csignal>
#include <regex>

#include "common/output_files.h"
#include "common/stop_signals.h"
#include "examples/example_run.h"
#include "gcn/support/program.h"
#include "gin/support/program.h"
#include "runoff/support/program.h"
#include "sparse_cnn/support/program.h"
#include "support/files.h"
#include "support/testing.h"
#include "text/support/program.h"
#include "trajectory/support/program.h"

namespace reprise::test {
namespace {

struct ResumeCase {
  const char* name;
  Program program;
  Flags flags;
  bool fits_the_emulator = false;
};

std::ostream& operator<<(std::ostream& out, const ResumeCase& example) {
  return out << example.name;
}

Flags resumable_gcn() { return {"--nodes", "70", "--epochs", "6", "--lr", "0.2"}; }

std::vector<ResumeCase> cases() {
  const Flags cnn{"--size", "8", "--samples", "50", "--batch-size", "16", "--momentum", "0.9"};
  return {
      {"gcn", examples::gcn::run, resumable_gcn(), true},
      {"gin",
       examples::gin::run,
       {"--graphs", "20", "--hidden", "4", "--layers", "2", "--epochs", "3", "--batch-size", "8"}},
      {"text",
       examples::text::run,
       {"--width", "8", "--feedforward", "8", "--heads", "2", "--max-length", "8", "--rows", "40",
        "--batch-size", "16", "--warmup-steps", "4", "--lr", "0.02", "--epochs", "2"}},
      {"runoff",
       examples::runoff::run,
       {"--generated-basins", "3", "--generated-years", "1", "--seq-length", "5", "--hidden", "4",
        "--epochs", "3", "--steps-per-epoch", "2", "--validation-sample", "1"}},
      {"trajectory",
       examples::trajectory::run,
       {"--scenes", "4", "--batch-size", "2", "--epochs", "4", "--phase-epochs", "2",
        "--decay-after", "1"}},
      {"pruned_cnn", examples::sparse_cnn::run, cnn + Flags{"--epochs", "2", "--max-steps", "5"}},
      {"adaptive_cnn", examples::sparse_cnn::run,
       cnn + Flags{"--adaptive", "--density", "0.1", "--prune-every", "5", "--pruned-epochs", "3",
                   "--form", "sparse"}},
  };
}

class Resume : public testing::Test {
 protected:
  /// With its weights, its log and its checkpoint under `name`.
  ExampleRun run(Program program, const Flags& flags, const std::string& name) const {
    const std::filesystem::path own = folder / name;
    create_directory(own);
    return run_example(program, flags + Flags{"--deterministic", "--resume", own, "--log", own,
                                              "--save", own / "weights"});
  }

  /// The log without its times.
  std::string log_of(const std::string& name) const {
    return std::regex_replace(read_file(folder / name / "metrics.csv"), std::regex(",[^,]*\n"),
                              "\n");
  }

  void expect_same_outcome(const std::string& name, const std::string& reference) const {
    EXPECT_TRUE(read_file(folder / name / "weights") == read_file(folder / reference / "weights"));
    EXPECT_EQ(log_of(name), log_of(reference));
  }

  const TemporaryFolder folder;
};

class EveryExample : public Resume, public testing::WithParamInterface<ResumeCase> {
 protected:
  void SetUp() override {
    if (is_emulated() && !GetParam().fits_the_emulator) GTEST_SKIP() << "It would take too long.";
  }
};

TEST_P(EveryExample, StoppedAfterEveryStepEndsWithTheSameBits) {
  const auto& [name, program, flags, unused] = GetParam();
  const ExampleRun whole = run(program, flags, "whole");
  ASSERT_EQ(whole.status, 0) << whole.errors;

  // It holds each signal until the run looks for one.
  const examples::StopSignals held;
  int stops = 0;
  ExampleRun last{};
  do {
    std::raise(stops % 2 == 0 ? SIGTERM : SIGINT);
    last = run(program, flags, "stopped");
  } while (last.errors.find("stopped by") != std::string::npos && ++stops < 100);
  examples::StopSignals::take();

  ASSERT_EQ(last.status, 0) << last.errors;
  EXPECT_GE(stops, 6);
  expect_same_outcome("stopped", "whole");
  const std::regex of_time("second|_ms|warmup|plans|epochs");
  for (const auto& metric : whole.json["metrics"].items()) {
    if (std::regex_search(metric.key(), of_time)) continue;
    EXPECT_EQ(last.json["metrics"][metric.key()], metric.value()) << metric.key();
  }
}

TEST_P(EveryExample, PassesTheNanCheckWithTheSameBits) {
  const auto& [name, program, flags, unused] = GetParam();
  ASSERT_EQ(run(program, flags, "plain").status, 0);
  const ExampleRun checked = run(program, flags + Flags{"--check-nan"}, "checked");
  ASSERT_EQ(checked.status, 0) << checked.errors;
  expect_same_outcome("checked", "plain");
}

TEST_P(EveryExample, ASignalStillWritesTheWeightsAndTheResults) {
  const auto& [name, program, flags, unused] = GetParam();
  const examples::StopSignals held;
  std::raise(SIGTERM);
  const ExampleRun stopped = run_example(program, flags + Flags{"--save", folder / "weights"});
  EXPECT_EQ(stopped.status, 1);
  EXPECT_TRUE(contains(stopped.errors, {"stopped by SIGTERM after step 1", "weights so far"}));
  EXPECT_EQ(stopped.json["metrics"]["stopped_by"], "SIGTERM");
  EXPECT_TRUE(stopped.json["config"].contains("generated_data"));
  const ExampleRun loaded = run_example(program, flags + Flags{"--load", folder / "weights"});
  EXPECT_EQ(loaded.status, 0) << loaded.errors;
}

INSTANTIATE_TEST_SUITE_P(Resume, EveryExample, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

TEST_F(Resume, GoesOnFromTheMiddleOfAnEpochAfterMaxSteps) {
  if (is_emulated()) GTEST_SKIP() << "It would take too long.";
  const ResumeCase gin = cases()[1];
  ASSERT_EQ(run(gin.program, gin.flags, "whole").status, 0);
  ASSERT_EQ(run(gin.program, gin.flags + Flags{"--max-steps", "4"}, "parts").status, 0);
  const ExampleRun rest = run(gin.program, gin.flags, "parts");
  EXPECT_TRUE(
      contains(rest.output, {"going on from step 4", R"(max_steps was "4", and is now "0")"}));
  expect_same_outcome("parts", "whole");
}

TEST_F(Resume, RefusesTheCheckpointOfAnotherModelAndKeepsIt) {
  ASSERT_EQ(run(examples::gcn::run, resumable_gcn(), "run").status, 0);
  const std::string before = read_file(folder / "run/checkpoint.safetensors");
  const ExampleRun other = run(examples::gcn::run, resumable_gcn() + Flags{"--hidden", "4"}, "run");
  EXPECT_EQ(other.status, 1);
  EXPECT_TRUE(contains(other.errors, {"checkpoint of another run", "[16]", "[4]"}));
  EXPECT_TRUE(read_file(folder / "run/checkpoint.safetensors") == before);
}

TEST_F(Resume, RefusesTheLogOfAnotherRunEveryTime) {
  ASSERT_EQ(run(examples::gcn::run, resumable_gcn(), "run").status, 0);
  const std::string before = log_of("run");
  for (int attempt = 0; attempt < 2; ++attempt) {
    const ExampleRun mistyped =
        run_example(examples::gcn::run,
                    resumable_gcn() + Flags{"--resume", folder / "rnu", "--log", folder / "run"});
    EXPECT_TRUE(contains(mistyped.errors, {"metrics of another run"}));
  }
  EXPECT_EQ(log_of("run"), before);
}

TEST_F(Resume, RefusesAFlagThatChangesWhatWasDone) {
  ASSERT_EQ(run(examples::gcn::run, resumable_gcn(), "run").status, 0);
  const ExampleRun other =
      run(examples::gcn::run, resumable_gcn() + Flags{"--normalize", "none"}, "run");
  EXPECT_TRUE(contains(other.errors, {R"(with --normalize "rows")", R"(has "none")"}));
  const auto errors_with = [&](const Flags& flags) {
    return run(examples::gcn::run, resumable_gcn() + flags, "run").errors;
  };
  EXPECT_TRUE(contains(errors_with({"--seed", "1"}), {"--seed"}));
  EXPECT_TRUE(contains(errors_with({"--epochs", "5"}), {"6 epochs", "more than --epochs"}));
  EXPECT_TRUE(contains(errors_with({"--lr", "0.1"}), {"finished run", "--lr"}));
  EXPECT_EQ(errors_with({"--lr", "0.1", "--epochs", "7"}), "");
}

TEST_F(Resume, GoesOnInItsOwnLogAndInNoOtherRuns) {
  ASSERT_EQ(run(examples::gcn::run, resumable_gcn(), "run").status, 0);
  ASSERT_EQ(run(examples::gcn::run, resumable_gcn(), "other").status, 0);
  std::filesystem::rename(folder / "run", folder / "moved");
  const Flags longer = resumable_gcn() + Flags{"--epochs", "7"};
  EXPECT_TRUE(contains(run_example(examples::gcn::run, longer + Flags{"--resume", folder / "moved",
                                                                      "--log", folder / "other"})
                           .errors,
                       {"--log", "belongs to another run"}));
  EXPECT_EQ(run(examples::gcn::run, longer, "moved").errors, "");
}

TEST_F(Resume, RefusesAFolderInUse) {
  const examples::FolderLock other_run(folder / "run/.checkpoint.lock");
  EXPECT_TRUE(contains(run(examples::gcn::run, resumable_gcn(), "run").errors, {"in use"}));
}

TEST_F(Resume, AloneMayWriteAmongEarlierResults) {
  if (is_emulated()) GTEST_SKIP() << "It would take too long.";
  const ResumeCase runoff = cases()[3];
  const Flags flags = runoff.flags + Flags{"--output", folder / "run"};
  ASSERT_EQ(run(runoff.program, flags + Flags{"--max-steps", "2"}, "run").status, 0);
  EXPECT_TRUE(contains(run(runoff.program, flags, "other").errors, {"--output", "another run"}));
  EXPECT_EQ(run(runoff.program, flags, "run").status, 0);
}

TEST_F(Resume, ChecksWhereItWillSaveBeforeItTrains) {
  std::filesystem::create_symlink("missing/weights", folder / "link");
  for (const char* name : {"link", "weights.npy"}) {
    const ExampleRun refused =
        run_example(examples::gcn::run, resumable_gcn() + Flags{"--save", folder / name});
    EXPECT_TRUE(contains(refused.errors, {"--save", name}));
    EXPECT_EQ(refused.output, "");
  }
}

TEST_F(Resume, ALossThatIsNotFiniteEndsTheRunAndTheCheckNamesTheOp) {
  const std::string file = folder / "huge.safetensors";
  ASSERT_EQ(
      run_example(examples::gcn::run, {"--nodes", "70", "--epochs", "0", "--save", file}).status,
      0);
  TensorMap weights = load_tensors(file);
  for (auto& entry : weights) entry.second = entry.second * 1e30;
  save_tensors(weights, file);

  const Flags flags = resumable_gcn() + Flags{"--load", file};
  const ExampleRun plain = run_example(examples::gcn::run, flags);
  EXPECT_EQ(plain.status, 1);
  EXPECT_TRUE(contains(plain.errors, {"the loss became NaN in step 1", "--check-nan"}));
  const ExampleRun checked = run_example(examples::gcn::run, flags + Flags{"--check-nan"});
  EXPECT_EQ(checked.status, 1);
  EXPECT_TRUE(contains(checked.errors, {"the first NaN arose in the forward pass of"}));
}

}  // namespace
}  // namespace reprise::test
