// Saving and loading models.
#include "nn/classifier.h"
#include "support/files.h"

namespace reprise::test {
namespace {

struct Model {
  nn::Linear layer{3, 2};
  Parameter transposed{transpose(randn({2, 3}))};
  Buffer count{randint({}, 0, 1LL << 60)};
  REPRISE_FIELDS(layer, transposed, count)
};

class State : public testing::Test {
 protected:
  State() { nn::move_to(model, test_device()); }

  Model model;
  const TemporaryFolder folder;
};

TEST_F(State, LoadsALightningFileUnderOtherNames) {
  const std::filesystem::path file = fixture_path("tensor_files/lightning.ckpt");
  EXPECT_TRUE(throws([&] { nn::load(model.layer, file); },
                     {"weight [2, 3] is missing", "module.weight [2, 3] is not in the model"}));
  nn::load(model, file, {.strict = false, .rename = {{"other.", ""}, {"module.", "layer."}}});
  EXPECT_TRUE(holds(model.layer(floats({1, 1, 1}, {1, 3})), {2, 16}));
}

TEST_F(State, RefusesARenamingThatJoinsTwoNames) {
  const TensorMap state = nn::state_dict(model.layer);
  EXPECT_TRUE(
      throws([&] { nn::load_state_dict(model.layer, state, {.rename = {{"bias", "weight"}}}); },
             {"weight is there twice"}));
}

TEST_F(State, IsACopyByName) {
  assign(model.layer.bias, 1);
  const TensorMap state = nn::state_dict(model);
  assign(model.layer.bias, 2);
  EXPECT_EQ(state.size(), 4U);
  EXPECT_TRUE(holds(state.at("layer.bias"), {1, 1}));
  EXPECT_TRUE(same_bits(state.at("count"), model.count));
}

TEST_F(State, PassesThroughAFileToAModelOnAnyDevice) {
  const Model saved;
  nn::save(saved, folder / "model.safetensors");
  nn::load(model, folder / "model.safetensors");
  expect_same_bits(nn::state_dict(model), nn::state_dict(saved));
  EXPECT_EQ(model.layer.weight.device(), test_device());
  EXPECT_EQ(model.transposed.value().strides(), Strides(1, 3));

  nn::save(model, folder / "again.safetensors");
  EXPECT_EQ(read_file(folder / "again.safetensors"), read_file(folder / "model.safetensors"));
}

TEST_F(State, ThatDoesNotFitIsRefusedWholeWithEveryReason) {
  const TensorMap before = nn::state_dict(model);
  TensorMap state = nn::state_dict(Model());
  state.erase("count");
  state["surplus"] = zeros({1});
  state["transposed"] = zeros({2, 3});
  EXPECT_TRUE(throws([&] { nn::load_state_dict(model, state); },
                     {"count", "surplus", "transposed", "[2, 3]", "[3, 2]"}));
  expect_same_bits(nn::state_dict(model), before);
}

TEST_F(State, ThatIsPartialLoadsOnRequestButMustStillFit) {
  nn::load_state_dict(model, {{"layer.bias", ones({2})}, {"surplus", ones({1})}},
                      {.strict = false});
  EXPECT_TRUE(holds(model.layer.bias, {1, 1}));
  EXPECT_TRUE(
      throws([&] { nn::load_state_dict(model, {{"layer.bias", ones({1})}}, {.strict = false}); },
             {"layer.bias", "[1]", "[2]"}));
}

TEST_F(State, ThatIsPartialMustShareOneName) {
  const TensorMap state = {{"module.layer.bias", ones({2})}};
  EXPECT_TRUE(throws([&] { nn::load_state_dict(model, state, {.strict = false}); },
                     {"nothing would be loaded", "module.layer.bias", "count", ".rename"}));
}

TEST_F(State, InACheckpointLoadsAsTheErrorAdvises) {
  Model saved;
  const std::filesystem::path file = folder / "checkpoint.safetensors";
  nn::Checkpoint().add_model("model", saved).save(file);
  EXPECT_TRUE(
      throws([&] { nn::load(model, file); }, {"checkpoint.safetensors: this is a checkpoint",
                                              R"({.strict = false, .rename = {{"NAME/", ""}}})"}));
  nn::load(model, file, {.strict = false, .rename = {{"model/", ""}}});
  expect_same_bits(nn::state_dict(model), nn::state_dict(saved));
}

TEST_F(State, OfAnotherModelIsRefusedWithTheFilesName) {
  nn::save(model.layer, folder / "layer.safetensors");
  EXPECT_TRUE(throws([&] { nn::load(model, folder / "layer.safetensors"); },
                     {"layer.safetensors", "layer.weight"}));
}

TEST_F(State, OfTiedParametersLoadsAndLeavesThemTied) {
  std::vector<nn::Linear> layers;
  layers.emplace_back(2, 2);
  layers.emplace_back(2, 2);
  nn::tie(layers[1].weight, layers[0].weight);
  const TensorMap state = nn::state_dict(layers);
  assign(layers[0].weight, 0);
  nn::load_state_dict(layers, state);
  EXPECT_TRUE(same_bits(layers[1].weight, state.at("0.weight")));
  EXPECT_EQ(nn::parameters(layers).size(), 3U);
}

}  // namespace
}  // namespace reprise::test
