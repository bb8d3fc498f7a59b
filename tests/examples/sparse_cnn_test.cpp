// The sparse_cnn program, as its users run it.
#include "examples/example_run.h"
#include "sparse_cnn/support/architecture.h"
#include "sparse_cnn/support/program.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

ExampleRun sparse_cnn(const Flags& flags) { return run_example(examples::sparse_cnn::run, flags); }

ExampleRun small_run(const Flags& flags) {
  ExampleRun run = sparse_cnn(Flags{"--size", "8", "--samples", "400", "--lr", "0.05"} + flags);
  EXPECT_EQ(run.status, 0) << run.errors;
  return run;
}

class SparseCnn : public testing::Test {
 protected:
  void SetUp() override {
    if (is_emulated()) GTEST_SKIP() << "The emulator takes only SparseCnnOnAnyDevice's few steps.";
  }
};

TEST(SparseCnnOnAnyDevice, PrunesConvertsAndTrainsOn) {
  const ExampleRun run = small_run(
      with_tables() + Flags{"--model", "conv4", "--size", "4", "--samples", "20", "--max-steps",
                            "2", "--batch-size", "4", "--form", "sparse", "--density", "0.05"});
  EXPECT_TRUE(contains(run.output, {"generated patterns", "features.3.weight", "5.0 %  sparse",
                                    "before pruning", "after pruning"}));
  EXPECT_LT(run.metric("density_after"), 0.1);
}

TEST_F(SparseCnn, TheModelsHavePruneFlsSizesAndNames) {
  const std::pair<std::int64_t, const char*> expected[] = {
      {6'603'710, "classifier.2.bias"},
      {31'202, "features.10.running_var"},
      {9'750'922, "features.18.weight"},
      {11'227'812, "layer4.0.downsample.1.weight"},
      {25'557'032, "layer4.2.bn3.weight"}};
  const auto* next = std::begin(expected);
  for (const auto& net : examples::sparse_cnn::architectures()) {
    const examples::sparse_cnn::Model model = net.make(net.channels, net.side, net.classes);
    EXPECT_EQ(nn::parameter_count(model), next->first) << net.name;
    EXPECT_TRUE(nn::state_dict(model).contains(next->second)) << net.name;
    if (std::string_view(net.name) == "resnet50") continue;  // PruneFL has no times for it.
    std::size_t prunable = 0;
    for (const nn::NamedParameter& item : nn::parameters(model)) {
      prunable += item.parameter.shape().size() >= 2 ? 1 : 0;
    }
    EXPECT_EQ(net.microseconds_per_weight.size(), prunable - net.never_pruned.size()) << net.name;
    ++next;
  }
}

TEST_F(SparseCnn, LearnsAlikeSparseOrMasked) {
  const ExampleRun sparse =
      small_run(with_tables() + Flags{"--epochs", "3", "--density", "0.2", "--form", "sparse"});
  const ExampleRun masked = small_run({"--epochs", "3", "--density", "0.2", "--form", "masked"});
  EXPECT_GT(sparse.metric("accuracy_after"), 0.9);
  EXPECT_EQ(sparse.metric("just_pruned_accuracy"), masked.metric("just_pruned_accuracy"));
  EXPECT_NEAR(sparse.metric("accuracy_after"), masked.metric("accuracy_after"), 0.03);
  EXPECT_TRUE(contains(sparse.output, {"times as fast", "replays a plan"}));
  // A GPU's tuner may prefer the dense kernels.
  EXPECT_TRUE(test_device().is_cuda() || contains(sparse.output, {"sparse_conv"}));
}

TEST_F(SparseCnn, GradualPruningReachesItsDensity) {
  const ExampleRun run = small_run({"--gradual", "--prune-every", "5", "--scope", "global"});
  EXPECT_NEAR(run.metric("density_after"), 0.1, 0.002);
}

TEST_F(SparseCnn, AdaptivePruningThinsAndRegrows) {
  const ExampleRun run = small_run({"--adaptive", "--prune-every", "10", "--epochs", "3"});
  EXPECT_LT(run.metric("density_after"), 0.7);
  EXPECT_GT(run.metric("regrown_weights"), 0);
  EXPECT_GT(run.metric("accuracy_after"), 0.9);
}

TEST_F(SparseCnn, AdaptivePruningPrunesOnAShortRunToo) {
  const ExampleRun run = small_run({"--adaptive", "--density", "0.8", "--epochs", "3"});
  EXPECT_LE(run.metric("density_after"), 0.81);
}

TEST_F(SparseCnn, ASavedOrExportedModelScoresTheSame) {
  const TemporaryFolder folder;
  const ExampleRun trained = small_run({"--save", folder / "saved", "--export", folder / "whole"});
  EXPECT_LT(file_size(folder / "saved"), file_size(folder / "whole") / 6);
  for (const char* name : {"saved", "whole"}) {
    EXPECT_EQ(small_run({"--load", folder / name, "--epochs", "0"}).metric("accuracy_before"),
              trained.metric("accuracy_after"));
  }
}

TEST_F(SparseCnn, TheLargeModelsRunByPruneFlsRecipe) {
  for (const char* model : {"vgg11", "resnet18"}) {
    const ExampleRun run =
        small_run({"--model", model, "--recipe", "prunefl", "--size", "32", "--samples", "20",
                   "--batch-size", "2", "--max-steps", "1", "--density", "0.01"});
    EXPECT_LT(run.metric("density_after"), 0.04) << model;
  }
}

TEST_F(SparseCnn, RefusesWhatCannotWork) {
  EXPECT_TRUE(contains(sparse_cnn({"--gradual", "--adaptive"}).errors, {"Choose one"}));
  EXPECT_TRUE(contains(sparse_cnn({"--size", "3"}).errors, {"too small", "--size"}));
  EXPECT_TRUE(contains(sparse_cnn({"--export", "no/such/folder"}).errors, {"--export", "no/such"}));
}

}  // namespace
}  // namespace reprise::test
