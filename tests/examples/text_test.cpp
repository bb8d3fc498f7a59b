// The text program, as its users run it.
#include <cmath>

#include "examples/example_run.h"
#include "support/files.h"
#include "support/testing.h"
#include "text/support/corpus.h"
#include "text/support/program.h"

namespace reprise::test {
namespace {

ExampleRun text(const Flags& flags) { return run_example(examples::text::run, flags); }

/// Small enough for the emulator.
Flags tiny() {
  return {"--width",      "8", "--feedforward",  "8", "--heads", "2",   "--max-length", "4",
          "--batch-size", "8", "--warmup-steps", "4", "--lr",    "0.02"};
}

ExampleRun succeed(const Flags& flags) {
  ExampleRun run = text(flags);
  EXPECT_EQ(run.status, 0) << run.errors;
  return run;
}

testing::AssertionResult fails(const Flags& flags, std::initializer_list<std::string_view> parts) {
  const ExampleRun run = text(flags);
  if (run.status != 1) return testing::AssertionFailure() << "the status is " << run.status;
  return contains(run.errors, parts);
}

/// Three classes, which the first word gives away, under these labels.
std::string rows(const std::vector<std::string>& labels, int repeats = 8) {
  const char* const texts[] = {"goal at last", "bank at risk", "star at night"};
  std::string bytes = "label,text\n";
  for (int i = 0; i < repeats; ++i) {
    for (std::size_t c = 0; c < labels.size(); ++c) bytes += labels[c] + "," + texts[c] + "\n";
  }
  return bytes;
}

TEST(Text, LearnsWithTheCpusLossesAndSaysHowFast) {
  const ExampleRun here = succeed(tiny() + with_tables() + Flags{"--rows", "80"});
  EXPECT_TRUE(
      contains(here.output, {banner(test_device()), "generated texts", "steps/s", "tokens/s",
                             "warm-up", "test accuracy", "sports", "replays a plan"}));
  EXPECT_LT(here.metric("last_loss"), 0.9 * here.metric("first_loss"));
  const ExampleRun cpu = succeed(tiny() + Flags{"--rows", "80", "--device", "cpu", "--eager"});
  EXPECT_NEAR(here.metric("first_loss"), cpu.metric("first_loss"), 1e-4);
  EXPECT_NEAR(here.metric("last_loss"), cpu.metric("last_loss"), 1e-2);
}

TEST(Text, ServesAnEpochOfRaggedBatchesWithAFewPlans) {
  if (is_emulated()) GTEST_SKIP() << "An epoch is too long for the emulator.";
  const ExampleRun run = succeed({"--width", "8", "--feedforward", "8", "--epochs", "2"});
  EXPECT_GT(run.metric("plans"), 1);
  EXPECT_LE(run.metric("plans"), 10);
  EXPECT_GT(run.json["timing"]["replayed_steps"], 90);  // Of 114.
}

TEST(Text, PacksABatchAndFillsItsBucket) {
  const examples::text::Corpus corpus({{7, 8}, {9}, {4, 5, 6}}, {0, 1, 2});
  const auto [batch, tokens, rows] = corpus.batch(std::vector<std::int64_t>{2, 0});
  EXPECT_EQ(tokens, 5);
  EXPECT_EQ(batch.ids.numel(), 32);
  EXPECT_TRUE(holds(slice(batch.ids, 0, 0, 6), {4, 5, 6, 7, 8, 0}));
  EXPECT_TRUE(holds(slice(batch.positions, 0, 0, 6), {0, 1, 2, 0, 1, 0}));
  EXPECT_TRUE(holds(batch.offsets, {0, 3, 5}));
  EXPECT_TRUE(holds(batch.labels, {2, 0}));
}

TEST(Text, PredictsAndTestsFromItsSavedFileAlone) {
  const TemporaryFolder folder;
  folder.write("classes.txt", "Sport\t\r\nTrade\t\r\nSky\t");
  const std::string model = folder / "model.safetensors";
  const std::string test = folder.write("test.csv", rows({"1", "2", "3"}, 1));
  const ExampleRun trained =
      succeed(tiny() + Flags{"--data", folder.write("train.csv", rows({"0", "1", "2"})), "--test",
                             test, "--epochs", "8", "--softmax", "quiet", "--save", model,
                             "--predict", "BANK at risk"});
  EXPECT_TRUE(contains(trained.output, {"label 1 of", "is label 0 of the training file"}));
  EXPECT_EQ(trained.json["metrics"]["classes"]["Sky"]["accuracy"], 1);

  const ExampleRun predicted = succeed({"--load", model, "--predict", "BANK at risk"});
  EXPECT_TRUE(contains(predicted.output, {"prediction: Trade"}));
  EXPECT_NEAR(predicted.metric("probability"), trained.metric("probability"), 1e-6);
  EXPECT_EQ(succeed({"--load", model, "--test", test}).metric("test_accuracy"), 1);
  EXPECT_TRUE(fails({"--load", model, "--predict", "x", "--heads", "4"}, {"--heads differs"}));
  EXPECT_TRUE(fails({"--load", model}, {"not trained on generated texts"}));

  const auto damaged = [&](const std::string& name, const Tensor& value) {
    TensorMap tensors = load_tensors(model);
    tensors[name] = value;
    save_tensors(tensors, folder / "bad");
    return Flags{"--load", folder / "bad", "--predict", "x"};
  };
  EXPECT_TRUE(fails(damaged("text.format_version", tensor(std::int64_t{4})), {"bad", "version 4"}));
  EXPECT_TRUE(fails(damaged("embedding_pos.weight", zeros({1, 100'000})), {"bad", "100000]"}));
  EXPECT_TRUE(fails(damaged("text.vocabulary", zeros(3)), {"bad", "text.vocabulary"}));
}

TEST(Text, ShiftsOnlyTheTestFileOfALoadedModel) {
  const TemporaryFolder folder;
  const std::string model = folder / "model";
  const Flags data = {"--data", folder.write("train.csv", rows({"0", "1", "2"})), "--epochs", "0"};
  succeed(tiny() + data + Flags{"--save", model});
  const Flags test = {"--test", folder.write("test.csv", rows({"1", "2", "3"})), "--test-labels",
                      "shifted"};
  EXPECT_EQ(succeed(data + test + Flags{"--load", model}).json["metrics"]["classes"].size(), 3U);
}

TEST(Text, AsksHowATestFileCountsWhereItCannotTell) {
  const TemporaryFolder folder;
  const Flags flags = tiny() + Flags{"--data", folder.write("train.csv", rows({"0", "1", "2"})),
                                     "--epochs", "0", "--test"};
  const std::string some = folder.write("some.csv", rows({"1", "2"}, 1));
  EXPECT_TRUE(fails(flags + Flags{some}, {"some.csv", "--test-labels"}));
  for (const auto& [numbering, absent] : {std::pair{"same", "0"}, {"shifted", "2"}}) {
    const auto classes =
        succeed(flags + Flags{some, "--test-labels", numbering}).json["metrics"]["classes"];
    EXPECT_EQ(classes.size(), 2U);
    EXPECT_FALSE(classes.contains(absent));
  }
  EXPECT_TRUE(fails(flags + Flags{folder.write("other.csv", rows({"0", "7"}, 1))},
                    {"other.csv:3:", "\"7\""}));
}

TEST(Text, TakesThePresetsValuesWhereNoFlagGivesOne) {
  const ExampleRun run =
      succeed({"--preset", "agnews", "--width", "16", "--feedforward", "4", "--max-length", "2",
               "--rows", "50", "--epoch-size", "4", "--epochs", "1"});
  EXPECT_TRUE(contains(run.output, {"4 layers, width 16, 8 heads", " test texts"}));
  EXPECT_EQ(run.json["config"]["softmax"], "quiet");
  EXPECT_NEAR(run.json["config"]["lr"], 0.01 / std::sqrt(16 * 1000), 1e-12);
}

TEST(Text, LearnsAgNewsInHalfAnEpoch) {
  REPRISE_SKIP_WITHOUT_DATA("ag_news");
  if (is_emulated()) GTEST_SKIP() << "It is too long for the emulator.";
  const ExampleRun run = succeed({"--data", data_path("ag_news/train_8000_label_content.csv"),
                                  "--test", data_path("ag_news/train_5000_text_label.csv"),
                                  "--width", "32", "--feedforward", "32", "--layers", "1", "--lr",
                                  "0.01", "--warmup-steps", "20", "--max-steps", "125"});
  EXPECT_GT(run.metric("test_accuracy"), 0.7);
}

}  // namespace
}  // namespace reprise::test
