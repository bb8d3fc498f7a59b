// The gpt example: learning a text, saving, and drawing tokens.
#include <set>

#include "example_run.h"
#include "gpt/generation.h"
#include "gpt/support/program.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Gpt, LearnsATextAndWritesItFromTheSavedModelBeyondItsPositions) {
  if (is_emulated()) GTEST_SKIP() << "The pretrained model's test takes a step on the emulator.";
  const TemporaryFolder folder;
  std::string text;
  for (int i = 0; i < 600; ++i) text += "abcdef ";
  const ExampleRun trained = run_example(
      examples::gpt::run,
      {"--data", folder.write("text.txt", text), "--width", "32", "--heads", "2", "--layers", "1",
       "--context", "16", "--epochs", "4", "--lr", "0.01", "--save", folder / "model.safetensors"});
  ASSERT_EQ(trained.status, 0) << trained.errors;
  EXPECT_LT(trained.metric("test_loss"), 0.2);
  const ExampleRun written =
      run_example(examples::gpt::run, {"--load", folder / "model.safetensors", "--prompt", "abc",
                                       "--tokens", "45", "--temperature", "0"});
  ASSERT_EQ(written.status, 0) << written.errors;
  EXPECT_EQ(written.json["metrics"]["generated_text"], text.substr(3, 45));
}

TEST(Gpt, PrintsNoRawBytes) {
  if (is_emulated()) GTEST_SKIP() << "It is about text.";
  const ExampleRun run = run_example(
      examples::gpt::run,
      {"--epochs", "0", "--sentences", "100", "--width", "8", "--tokens", "100", "--top-k", "0"});
  EXPECT_TRUE(contains(run.output, {"\\x"}));
  EXPECT_NO_THROW(static_cast<void>(nlohmann::json(run.output).dump()));  // It checks for UTF-8.
}

TEST(Gpt, DrawsOnlyFromTheTopTokens) {
  const Tensor logits =
      on_device(contiguous(expand(log(tensor({0.15f, 0.5f, 0.1f, 0.25f})), {200, 4})));
  const auto drawn = [&](const examples::gpt::Sampling& sampling) {
    const auto ids = examples::gpt::sample(logits, sampling).to_vector<std::int64_t>();
    return std::set(ids.begin(), ids.end());
  };
  using Ids = std::set<std::int64_t>;
  EXPECT_EQ(drawn({}), Ids({0, 1, 2, 3}));
  EXPECT_EQ(drawn({.temperature = 0}), Ids({1}));
  EXPECT_EQ(drawn({.top_k = 3}), Ids({0, 1, 3}));
  EXPECT_EQ(drawn({.top_p = 0.6}), Ids({1, 3}));
}

}  // namespace
}  // namespace reprise::test
