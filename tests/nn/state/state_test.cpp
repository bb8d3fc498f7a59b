// Saving and loading models.
#include "nn/classifier.h"
#include "support/files.h"

namespace reprise::test {
namespace {

struct SavedModel {
  nn::Linear layer{3, 2};
  Parameter transposed{transpose(randn({2, 3}))};
  Buffer count{randint({}, 0, 1LL << 60)};
  REPRISE_FIELDS(layer, transposed, count)
};

class State : public testing::Test {
 protected:
  State() { nn::move_to(model, test_device()); }

  SavedModel model;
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
  const SavedModel saved;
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
  TensorMap state = nn::state_dict(SavedModel());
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
  SavedModel saved;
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

class SharedState : public testing::Test {
 protected:
  struct Fields {
    Parameter a{filled({2, 2}, 0)}, b{filled({2, 2}, 0)};
    Tensor x, y;
    REPRISE_FIELDS(a, b, x, y)
  } model;
  const Tensor first = counting({2, 2});
  const Tensor second = first + 10;
};

TEST_F(SharedState, LoadsATiedWeightFromEitherName) {
  nn::tie(model.b, model.a);
  EXPECT_TRUE(nn::load_state_dict(model, {{"a", first}}).missing.empty());
  EXPECT_TRUE(same_bits(model.b, first));
  nn::load_state_dict(model, {{"b", second}});
  EXPECT_TRUE(same_bits(model.a, second));
  nn::load_state_dict(model, {{"a", first / first}, {"b", first / first}});
  EXPECT_TRUE(holds(model.a, {kNan, 1, 1, 1}));
}

TEST_F(SharedState, RefusesTwoValuesForATiedWeight) {
  nn::tie(model.b, model.a);
  const TensorMap state = {{"a", first}, {"b", second}};
  for (const bool strict : {true, false}) {
    EXPECT_TRUE(throws([&] { nn::load_state_dict(model, state, {.strict = strict}); },
                       {"a and b share memory", "different values"}));
  }
  EXPECT_TRUE(holds(model.a, {0, 0, 0, 0}));
}

TEST_F(SharedState, TreatsAViewOfAParameterAsTied) {
  model.x = transpose(model.a.value());
  nn::load_state_dict(model, {{"a", first}, {"b", first}});
  EXPECT_TRUE(holds(model.x, {0, 2, 1, 3}));
  nn::load_state_dict(model, {{"a", second}, {"b", first}, {"x", transpose(second)}});
  EXPECT_TRUE(same_bits(model.a, second));
  EXPECT_TRUE(
      throws([&] { nn::load_state_dict(model, {{"a", first}, {"b", first}, {"x", first}}); },
             {"a and x share memory"}));
}

TEST_F(SharedState, MissesAParameterOfWhichOnlyARowIsLoaded) {
  model.x = model.a.value()[1];
  EXPECT_TRUE(throws([&] { nn::load_state_dict(model, {{"b", first}, {"x", first[0]}}); },
                     {"a [2, 2] is missing"}));
}

TEST_F(SharedState, PartsPlainTensorsThatBeganAsCopies) {
  model.x = model.y = filled({2, 2}, 0);
  nn::load_state_dict(model, {{"a", first}, {"b", first}, {"x", first}, {"y", second}});
  EXPECT_TRUE(same_bits(model.x, first));
  EXPECT_TRUE(same_bits(model.y, second));
}

TEST_F(SharedState, MayComeFromTheModelItself) {
  nn::load_state_dict(model, {{"a", first}, {"b", second}});
  nn::load_state_dict(model, {{"a", model.b.value()}, {"b", model.a.value()}});
  EXPECT_TRUE(same_bits(model.a, second));
  EXPECT_TRUE(same_bits(model.b, first));
}

TEST(BatchCounter, LoadsInEveryFormThatPyTorchAccepts) {
  nn::BatchNorm1d norm(2);
  nn::move_to(norm, test_device());
  TensorMap state = nn::state_dict(norm);
  int expected = 0;
  for (const Tensor& count : {tensor(1), tensor({2}), tensor(3.5f), tensor({4.f})}) {
    state["num_batches_tracked"] = count;
    nn::load_state_dict(norm, state);
    EXPECT_EQ(norm.num_batches_tracked.value().item<int>(), ++expected);
  }
  state["num_batches_tracked"] = tensor({1, 2});
  EXPECT_TRUE(throws([&] { nn::load_state_dict(norm, state); }, {"num_batches_tracked", "[2]"}));
  state.erase("num_batches_tracked");
  EXPECT_TRUE(nn::load_state_dict(norm, state).missing.empty());
  EXPECT_EQ(norm.num_batches_tracked.value().item<int>(), 4);
}

TEST_F(State, ThatIsPartialTellsWhatWasPassedOver) {
  using NameList = std::vector<std::string>;
  TensorMap state = nn::state_dict(model);
  state.erase("count");
  state["old.head"] = ones({1});
  save_tensors(state, folder / "model.safetensors");
  const nn::LoadResult result =
      nn::load(model, folder / "model.safetensors", {.strict = false, .rename = {{"old.", ""}}});
  EXPECT_EQ(result.missing, NameList{"count"});
  EXPECT_EQ(result.unused, NameList{"head"});
}

TEST_F(State, ThatIsPartialIsRefusedIfTheNamesLookMistaken) {
  const TensorMap before = nn::state_dict(model);
  const auto load = [&](const TensorMap& state) {
    return [this, state] { nn::load_state_dict(model, state, {.strict = false}); };
  };
  EXPECT_TRUE(throws(load({{"layer.bias", ones({2})}, {"p", ones({1})}, {"q", ones({1})}}),
                     {"3 of the model's 4 fields", "2 of its 3 entries", ".rename"}));
  EXPECT_TRUE(throws(load({{"layer.bias", ones({2})}, {"bert.layer.weight", ones({2, 3})}}),
                     {"names like bert.layer.weight, and the model like layer.weight"}));
  expect_same_bits(nn::state_dict(model), before);
}

}  // namespace
}  // namespace reprise::test
