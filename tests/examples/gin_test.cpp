// The gin program, as its users run it.
#include "examples/example_run.h"
#include "gin/support/program.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

ExampleRun gin(const Flags& flags) {
  ExampleRun run = run_example(examples::gin::run, flags);
  EXPECT_EQ(run.status, 0) << run.errors;
  return run;
}

/// Small enough for the emulator.
ExampleRun small_gin(const Flags& flags) {
  return gin(Flags{"--graphs", "10", "--hidden", "4", "--layers", "2", "--epochs", "4"} + flags);
}

TEST(Gin, ReplaysWithTheCpusLosses) {
  const ExampleRun here = small_gin(with_tables());
  const ExampleRun cpu = small_gin({"--device", "cpu", "--eager"});
  EXPECT_TRUE(contains(here.output, {"generated molecules", "replays a plan"}));
  EXPECT_NEAR(here.metric("first_loss"), cpu.metric("first_loss"), 1e-4);
  // Adam turns the rounding errors in a bias before a batch norm into whole steps.
  EXPECT_NEAR(here.metric("last_loss"), cpu.metric("last_loss"), 1e-2);
}

TEST(Gin, LearnsWhatOnlyTheEdgesTellAndLoadsItAgain) {
  if (is_emulated()) GTEST_SKIP() << "It is too long for the emulator.";
  const TemporaryFolder folder;
  const std::string file = folder / "gin.safetensors";
  const ExampleRun trained = gin({"--epochs", "30", "--layers", "2", "--save", file});
  EXPECT_GT(trained.metric("test_accuracy"), 0.9);
  EXPECT_EQ(gin({"--epochs", "0", "--layers", "2", "--load", file}).metric("train_accuracy"),
            trained.metric("train_accuracy"));
  EXPECT_TRUE(load_tensors(file).contains("convs.1.nn.norms.0.module.running_var"));
}

TEST(Gin, FitsMutag) {
  REPRISE_SKIP_WITHOUT_DATA("mutag");
  if (is_emulated()) GTEST_SKIP() << "It is too long for the emulator.";
  const ExampleRun run = gin({"--data", data_path("mutag")});
  EXPECT_TRUE(contains(run.output, {"169 graphs train and 19 test"}));
  EXPECT_GE(run.metric("best_train_accuracy"), 0.9);
}

}  // namespace
}  // namespace reprise::test
