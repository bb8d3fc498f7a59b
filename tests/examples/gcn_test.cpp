// The gcn program, as its users run it.
#include <locale>

#include <sstream>

#include "common/progress_bar.h"
#include "common/run_options.h"
#include "examples/example_run.h"
#include "gcn/support/program.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

ExampleRun gcn(const Flags& flags) { return run_example(examples::gcn::run, flags); }

/// Small enough for the emulator.
ExampleRun small_gcn(const Flags& flags = {}) {
  ExampleRun run = gcn(Flags{"--nodes", "140", "--epochs", "12", "--lr", "0.05"} + flags);
  EXPECT_EQ(run.status, 0) << run.errors;
  return run;
}

TEST(Gcn, EndsWithItsResultAndAVerdictThatFitATerminal) {
  const std::string output = small_gcn().output;
  std::istringstream ending(output.substr(output.rfind("\naccuracy: ") + 1));
  int lines = 0;
  for (std::string line; std::getline(ending, line); ++lines) EXPECT_LE(line.size(), 80U) << line;
  EXPECT_GE(lines, 4);
  EXPECT_FALSE(contains(output, {"us/step"}));
}

TEST(Gcn, LearnsFromSampledBatchesThatReplay) {
  const Flags sampled{"--nodes", "280", "--lr", "0.05", "--batch-size", "14", "--neighbors", "4,3"};
  for (const char* conv : {"sage", "gcn", "gat"}) {
    const ExampleRun run =
        gcn(sampled + Flags{"--conv", conv, "--epochs", is_emulated() ? "2" : "15"});
    ASSERT_EQ(run.status, 0) << run.errors;
    EXPECT_LT(run.metric("last_loss"), run.metric("first_loss"));
    if (is_emulated()) break;
    EXPECT_GT(run.metric("test_accuracy"), 0.5) << conv;
    EXPECT_GE(run.json["timing"]["replayed_steps"], 24);
  }
  EXPECT_TRUE(contains(gcn({"--batch-size", "8"}).errors, {"needs --neighbors"}));
  EXPECT_TRUE(contains(gcn({"--neighbors", "5", "--layers", "2"}).errors, {"2 layers"}));
  EXPECT_EQ(gcn({"--neighbors", "5,x"}).status, 2);
}

TEST(ProgressBar, TellsTheTimeLeftOfAllEpochs) {
  const examples::ProgressBar bar("epoch 2/9, step", 100, 700);
  EXPECT_EQ(bar.line(10, 10, 0), "[#...........] epoch 2/9, step 10/100");
  EXPECT_EQ(bar.line(10, 50, 200), "[######......] epoch 2/9, step 50/100  1:02:30 left");
}

TEST(Gcn, SaysWhatItRanOnAndWhereTheTimeWent) {
  const ExampleRun run = small_gcn(with_tables());
  EXPECT_TRUE(contains(run.output, {banner(test_device()), "a generated citation graph",
                                    "accuracy: ", "spmm", "replays a plan", "Larger batch"}));
  EXPECT_EQ(run.errors, "");
  EXPECT_EQ(run.json["format_version"], 1);
  EXPECT_EQ(run.json["environment"]["device"], to_string(test_device()));
  EXPECT_EQ(run.json["config"]["epochs"], 12);
  EXPECT_EQ(run.json["config"]["generated_data"], true);
  EXPECT_EQ(run.json["timing"]["replayed_steps"], 9);
  EXPECT_TRUE(run.json["timing"]["step_ms"].is_number());
  EXPECT_TRUE(run.json["diagnosis"]["summary"].is_string());
  EXPECT_EQ(run.json["curves"][2]["name"], "train/loss");
}

TEST(Gcn, TakesTf32WhereTheDeviceHasItUnlessToldNotTo) {
  ASSERT_EQ(examples::RunOptions().precision, "auto");
  const bool has_tf32 = machine(test_device()).has_tf32;
  const ExampleRun usual = small_gcn({"--precision", "auto", "--epochs", "1"});
  EXPECT_EQ(usual.json["environment"]["precision"], has_tf32 ? "tf32" : "fp32");
  EXPECT_TRUE(contains(usual.output, {has_tf32 ? ", tf32, " : ", fp32, "}));
  EXPECT_EQ(static_cast<bool>(contains(usual.output, {"--precision fp32 selects"})), has_tf32);

  const ExampleRun told = small_gcn({"--precision", "fp32", "--epochs", "1"});
  EXPECT_EQ(told.json["environment"]["precision"], "fp32");
}

TEST(Gcn, LearnsWithTheCpusLosses) {
  for (const Flags& method : {Flags{}, Flags{"--aggregate", "scatter", "--whole-graph"}}) {
    const Flags flags = method + Flags{"--epochs", "40"};
    const ExampleRun here = small_gcn(flags);
    const ExampleRun cpu = small_gcn(flags + Flags{"--device", "cpu", "--eager"});
    EXPECT_LT(here.metric("last_loss"), 0.8 * here.metric("first_loss"));
    EXPECT_GT(here.metric("train_accuracy"), 0.8);
    EXPECT_NEAR(here.metric("first_loss"), cpu.metric("first_loss"), 1e-5);
    EXPECT_NEAR(here.metric("last_loss"), cpu.metric("last_loss"), 1e-4);
  }
}

TEST(Gcn, LearnsWithSageAndGatLayers) {
  for (const char* conv : {"sage", "gat"}) {
    const Flags flags = {"--conv", conv, "--dropout", "0", "--hidden", "8"};
    const ExampleRun part = small_gcn(flags);
    const ExampleRun whole = small_gcn(flags + Flags{"--whole-graph", "--device", "cpu"});
    EXPECT_LT(part.metric("last_loss"), 0.8 * part.metric("first_loss")) << conv;
    EXPECT_NEAR(part.metric("last_loss"), whole.metric("last_loss"), 1e-3) << conv;
  }
  EXPECT_TRUE(contains(gcn({"--conv", "gat", "--heads", "3"}).errors, {"3 heads", "--hidden"}));
}

TEST(Gcn, LosesNothingByLeavingOutTheNodesThatTheLossDoesNotRead) {
  const Flags flags = {"--dropout", "0", "--epochs", "4"};
  const ExampleRun part = small_gcn(flags);
  EXPECT_TRUE(contains(part.output, {"nodes that the loss depends on"}));
  EXPECT_NEAR(part.metric("last_loss"),
              small_gcn(flags + Flags{"--whole-graph"}).metric("last_loss"), 1e-5);
}

TEST(Gcn, EvaluatesWhatItSaved) {
  const TemporaryFolder folder;
  const std::string weights = folder / "gcn.safetensors";
  const Flags shape = {"--layers", "3", "--hidden", "5"};
  const ExampleRun trained = small_gcn(shape + Flags{"--max-steps", "4", "--save", weights});
  const ExampleRun loaded = small_gcn(shape + Flags{"--epochs", "0", "--load", weights});
  EXPECT_EQ(trained.json["timing"]["steps"], 1);
  EXPECT_EQ(loaded.metric("test_accuracy"), trained.metric("test_accuracy"));
  EXPECT_EQ(load_tensors(weights).at("conv3.lin.weight").shape(), Shape(7, 5));

  const ExampleRun other_shape = gcn({"--nodes", "150", "--load", weights});
  EXPECT_EQ(other_shape.status, 1);
  EXPECT_TRUE(contains(other_shape.errors, {"conv1.lin.weight", "150"}));
}

TEST(Gcn, TrainsOnAUsersOwnFiles) {
  const TemporaryFolder folder;
  folder.write("nodes.csv",
               "id,size,label,split\na,1,big,train\nb,-1,small,train\nc,2,big,test\n"
               "d,-2,small,test\n");
  folder.write("edges.csv", "source,target\na,c\nb,d\n");
  const ExampleRun run = gcn({"--data", folder.path(), "--epochs", "10", "--dropout", "0"});
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_EQ(run.metric("test_accuracy"), 1);
  EXPECT_TRUE(run.json["metrics"]["validation_accuracy"].is_null());
}

TEST(Gcn, MatchesSavedColumnsAndClassesByName) {
  const TemporaryFolder folder, saved;
  folder.write("edges.csv", "source,target\na,c\n");
  const auto run = [&](const char* nodes, const Flags& flags) {
    folder.write("nodes.csv", nodes);
    return gcn(Flags{"--data", folder.path(), "--dropout", "0"} + flags);
  };
  const Flags load{"--load", saved / "weights", "--epochs", "0"};
  ASSERT_EQ(run("id,u,v,label,split\na,1,-1,big,train\nb,-1,1,small,train\nc,2,-2,big,test\n",
                {"--epochs", "10", "--save", saved / "weights"})
                .status,
            0);
  const char* swapped = "id,v,u,label,split\na,1,-1,small,train\nc,2,-2,small,test\n";
  EXPECT_EQ(run(swapped, load).metric("test_accuracy"), 1);
  EXPECT_EQ(run(swapped, load + Flags{"--feature-columns", "v,u"}).metric("test_accuracy"), 1);
  EXPECT_TRUE(contains(run(swapped, load + Flags{"--feature-columns", "v"}).errors,
                       {"trained on the columns"}));
  EXPECT_TRUE(contains(run("id,u,v,label\na,1,1,odd\nc,1,1,big\n", load).errors, {"\"odd\""}));
}

TEST(Gcn, ReadsAndWritesAPointUnderALocaleWithADecimalComma) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale previous = std::locale::global({std::locale::classic(), new DecimalComma});
  const ExampleRun run = small_gcn({"--epochs", "1", "--lr", "0.1"});
  std::locale::global(previous);
  EXPECT_EQ(run.json["config"]["lr"], 0.1);
  const std::string accuracy = run.output.substr(run.output.find("accuracy: "));
  EXPECT_EQ(accuracy.at(accuracy.find_first_of(".,")), '.') << accuracy;
}

TEST(Gcn, ExitsWithTwoForWrongUsage) {
  for (const Flags& flags : {Flags{"--hiden", "3"}, Flags{"--hidden", "0"}, Flags{"--lr", "0,1"},
                             Flags{"--device", "gpu"}, Flags{"--aggregate", "coo"},
                             Flags{"--nodes", "70", "--data", "cora"}}) {
    const ExampleRun run = gcn(flags);
    EXPECT_EQ(run.status, 2) << flags[0];
    EXPECT_TRUE(contains(run.errors, {flags[0], "--help"}));
  }
}

TEST(Gcn, ExitsWithOneAndTheCauseForAFailure) {
  const TemporaryFolder folder;
  const std::string absent = folder / "absent";
  const std::pair<Flags, std::string> failures[] = {
      {{"--data", absent}, absent},
      {{"--save", absent + "/w"}, "no folder"},
      {{"--device", "cuda:99"}, "cannot use cuda:99"}};
  for (const auto& [flags, cause] : failures) {
    const ExampleRun run = gcn(flags);
    EXPECT_EQ(run.status, 1) << flags[0];
    EXPECT_TRUE(contains(run.errors, {"gcn: ", cause}));
  }
}

TEST(Gcn, ReachesThePublishedAccuracyOnCora) {
  REPRISE_SKIP_WITHOUT_DATA("cora/planetoid");
  if (is_emulated()) GTEST_SKIP() << "Cora is too large for the emulator.";
  double total = 0;
  for (const char* seed : {"1", "2", "3", "4", "5"}) {
    total += gcn({"--data", data_path("cora/planetoid"), "--seed", seed}).metric("test_accuracy");
  }
  EXPECT_GE(total / 5, 0.805);
}

}  // namespace
}  // namespace reprise::test
