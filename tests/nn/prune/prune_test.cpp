#include "reprise/core/core.h"
#include "reprise/nn/nn.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

struct Net {
  nn::Conv2d conv{2, 4, 3, {.padding = 1, .activation = Activation::relu}};
  nn::Linear head{36, 5};
  REPRISE_FIELDS(conv, head)

  Net() { nn::move_to(*this, test_device()); }
  Tensor operator()(const Tensor& x) const { return head(flatten(conv(x), 1)); }
};

struct Data {
  Tensor x = noise({3, 2, 3, 3});
  Tensor target = noise({3, 5});

  Tensor loss(const Net& net) const { return mse_loss(net(x), target); }
};

nn::Linear linear_with(const Tensor& weight) {
  nn::Linear layer;
  layer.weight = Parameter(weight);
  return layer;
}

Tensor flags(std::initializer_list<float> values, const Shape& shape) {
  return floats(values, shape) != 0;
}

void expect_same_state(const Net& a, const Net& b) {
  const TensorMap expected = nn::state_dict(b);
  for (const auto& [name, x] : nn::state_dict(a)) {
    EXPECT_TRUE(is_close(x, expected.at(name), {.relative = 1e-4, .absolute = 1e-5})) << name;
  }
}

TEST(Prune, KeepsTheLargestOfEachLayerOrOfAll) {
  const auto pruned = [](nn::PruneScope scope) {
    std::vector<nn::Linear> layers;
    layers.push_back(linear_with(floats({1, -4, 3, 2}, {2, 2})));
    layers.push_back(linear_with(floats({-9, 5, 6, 0}, {1, 4})));
    nn::prune(layers, 0.5, {.scope = scope});
    EXPECT_EQ(nn::density(layers), 0.5);
    return cat({flatten(layers[0].weight), flatten(layers[1].weight)});
  };
  EXPECT_TRUE(holds(pruned(nn::PruneScope::per_layer), {0, -4, 3, 0, -9, 0, 6, 0}));
  EXPECT_TRUE(holds(pruned(nn::PruneScope::global), {0, -4, 0, 0, -9, 5, 6, 0}));
}

TEST(Prune, AGlobalMaskLeavesEachLayerATenthOfItsShare) {
  std::vector<Parameter> layers;
  layers.emplace_back(reshape(arange(1, 401).to(DType::float32), {20, 20}) * 1e-6);
  layers.emplace_back(ones({20, 30}));
  nn::prune(layers, 0.25, {.scope = nn::PruneScope::global});
  EXPECT_EQ(nn::mask_of(layers[0]).to_vector<int>(), (arange(400) >= 390).to_vector<int>());
  EXPECT_DOUBLE_EQ(nn::density(layers), 0.25);
}

TEST(Prune, KeepsTheExactCountAmongTiesAndNeverRegrows) {
  nn::Linear layer = linear_with(filled({2, 2}, 1));
  nn::prune(layer, 0.25);
  nn::prune(layer, 0.75);
  EXPECT_TRUE(holds(nn::mask_of(layer.weight), {1, 0, 0, 0}));
}

TEST(Prune, LeavesBiasesAndExceptionsAlone) {
  Net net;
  nn::prune(net, 0, {.except = {"conv"}});
  EXPECT_EQ(sum(net.head.weight.value() != 0).item<int>(), 0);
  EXPECT_EQ(sum(net.head.bias.value() != 0).item<int>(), 5);
  EXPECT_EQ(sum(nn::mask_of(net.conv.weight)).item<int>(), 72);
}

TEST(Prune, RefusesWhatItCannotDo) {
  Net net;
  EXPECT_TRUE(throws([&] { nn::prune(net, 10); }, {"density is 10", "0 to 1"}));
  EXPECT_TRUE(throws([&] { nn::prune(net, 0.5, {.except = {"con"}}); }, {"\"con\"", "nothing"}));
  EXPECT_TRUE(throws([&] { nn::set_mask(net.head.weight, flags({1}, 1)); }, {"[5, 36]", "[1]"}));
  assign(net.head.weight, kNan);
  EXPECT_TRUE(throws([&] { nn::prune(net, 0.5); }, {"head.weight", "NaN"}));
  EXPECT_EQ(nn::density(net), 1);
}

TEST(Prune, MomentumDoesNotMoveAPrunedWeight) {
  // In either layout, and long enough for vectors.
  for (const Tensor& initial : {noise({9, 37}), transpose(noise({37, 9}))}) {
    nn::Linear layer = linear_with(initial);
    nn::Sgd sgd(layer, {.lr = 0.1, .momentum = 0.9});
    sgd.update(backward(sum(layer.weight)));
    nn::prune(layer, 0.3);
    const Tensor before = clone(layer.weight.value());
    sgd.update(backward(sum(layer.weight * 0)));
    EXPECT_TRUE(is_close(layer.weight.value(), where(nn::mask_of(layer.weight), before - 0.09, 0)));
    EXPECT_EQ(sum(layer.weight.value() != 0).item<int>(), 100);
  }
}

TEST(Prune, MomentumDoesNotMoveAPrunedWeightInAReplay) {
  nn::Linear layer = linear_with(floats({1, 9}, {1, 2}));
  nn::Sgd sgd(layer, {.lr = 0.1, .momentum = 0.9});
  auto step =
      compile([&](const Tensor& slope) { sgd.update(backward(sum(layer.weight * slope))); });
  for (int call = 0; call < 3; ++call) step(floats({1}));
  nn::prune(layer, 0.5);
  for (int call = 0; call < 3; ++call) {
    step(floats({0}));
    EXPECT_TRUE(holds(layer.weight.value()[0][0], {0}));
  }
  EXPECT_EQ(step.stats().replays, 2);
}

TEST(Prune, OnlyTheParameterItselfCanBeWritten) {
  for (const bool is_sparse : {false, true}) {
    nn::Linear layer = linear_with(floats({1, 2, 3, 4}, {2, 2}));
    nn::prune(layer, 0.5);
    if (is_sparse) nn::to_sparse(layer, {.always = true});
    EXPECT_TRUE(throws([&] { assign(layer.weight.value()[0], 7); }, {"pruned", "unprune"}));
    assign(layer.weight, 7);
    EXPECT_TRUE(holds(layer.weight.value(), {0, 0, 7, 7}));
    nn::unprune(layer);
    assign(layer.weight.value()[0], 1);
    EXPECT_TRUE(holds(layer.weight.value(), {1, 1, 7, 7}));
  }
}

TEST(GradualPruning, FallsAlongACubicToItsFinalDensity) {
  const nn::GradualPruning schedule{
      .final_density = 0.2, .first_step = 10, .last_step = 30, .every = 8};
  EXPECT_EQ(schedule.density_at(10), 1);
  EXPECT_DOUBLE_EQ(schedule.density_at(20), 0.3);
  EXPECT_EQ(schedule.density_at(99), 0.2);
  std::vector<int> due;
  for (int step = 0; step < 50; ++step) {
    if (schedule.is_due(step)) due.push_back(step);
  }
  EXPECT_EQ(due, (std::vector{18, 26, 30}));
}

TEST(ToSparse, InTheMiddleOfCompiledTrainingChangesNoResult) {
  const Data data;
  const auto train = [&](Net& net, bool converts) {
    nn::Adam adam(net, {.lr = 0.01, .weight_decay = 0.1});
    auto step = compile(
        [&] {
          Gradients gradients = backward(data.loss(net));
          nn::clip_grad_norm(gradients, 0.1);
          adam.update(gradients);
        },
        {.enabled = converts});
    const auto take_steps = [&] {
      for (int i = 0; i < 4; ++i) step();
      EXPECT_EQ(step.stats().why_eager.empty(), converts) << step.stats().why_eager;
    };
    take_steps();
    nn::prune(net, 0.5);
    if (converts) nn::to_sparse(net, {.always = true});
    take_steps();
    nn::prune(net, 0.25);
    take_steps();
    EXPECT_EQ(nn::sparsity_report(net).layers[0].is_sparse, converts);
    nn::to_dense(net);
    take_steps();
  };
  Net masked;
  Net sparse;
  nn::load_state_dict(sparse, nn::state_dict(masked));
  train(masked, false);
  train(sparse, true);
  expect_same_state(sparse, masked);
  EXPECT_EQ(nn::density(sparse), 0.25);
}

TEST(ToSparse, StoresTheKeptWeightsAndTheirStateAlone) {
  nn::Linear layer = linear_with(noise({64, 256}));
  nn::Adam adam(layer);
  const Tensor x = noise({1, 256});
  adam.update(backward(sum(layer(x))));
  const std::size_t dense_bytes = memory_stats(test_device()).in_use_bytes;
  nn::prune(layer, 0.01);
  nn::to_sparse(layer, {.always = true});
  adam.update(backward(sum(layer(x))));
  // The weight and its two moments are gone, and a mask of bytes has come.
  EXPECT_LT(memory_stats(test_device()).in_use_bytes, dense_bytes - std::size_t{64} * 256 * 9);
}

TEST(ToSparse, AWeightThatOtherOpsAlsoReadGetsAllItsGradient) {
  nn::Linear layer = linear_with(floats({1, 2, 3, 4}, {2, 2}));
  const Tensor x = floats({10, 20}, {1, 2});
  layer(x);
  nn::set_mask(layer.weight, flags({0, 1, 1, 0}, {2, 2}));
  nn::to_sparse(layer, {.always = true});
  const auto loss = [&] { return sum(layer(x)) + sum(square(layer.weight)); };
  Gradients gradients = backward(loss());
  EXPECT_TRUE(holds(gradients[layer.weight], {0, 24, 16, 0}));
  gradients += backward(loss(), {.dense_gradients = true});
  EXPECT_TRUE(holds(gradients[layer.weight], {0, 48, 32, 0}));
}

TEST(ToSparse, ChoosesByDensityAndSaysWhy) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "The cost model is the CPU's.";
  struct Model {
    nn::Conv2d thin{32, 32, 3}, thick{32, 32, 3}, whole{32, 32, 3};
    nn::Conv2d grouped{32, 32, 3, {.groups = 4}};
    Parameter table{randn({8, 8})};
    REPRISE_FIELDS(thin, thick, whole, grouped, table)
  } model;
  model.grouped(model.whole(model.thick(model.thin(randn({16, 32, 12, 12})))));
  sum(model.table);
  nn::prune(model.thick, 0.95);
  nn::prune(model, 0.03, {.except = {"thick", "whole"}});
  const nn::SparsityReport report = nn::to_sparse(model);
  std::vector<bool> is_sparse;
  is_sparse.reserve(report.layers.size());
  for (const nn::LayerSparsity& layer : report.layers) is_sparse.push_back(layer.is_sparse);
  EXPECT_EQ(is_sparse, (std::vector{true, false, false, true, false}));
  EXPECT_GT(report.layers[0].break_even, 0.03);
  EXPECT_LT(report.layers[1].break_even, 0.95);
  EXPECT_TRUE(contains(to_string(report), {"thin.weight", "3.0 %", "pays below", "not pruned",
                                           "no op that reads it"}));
}

TEST(Regrowth, DenseGradientsAreThoseOfTheUnprunedLayer) {
  const Data data;
  Net net;
  Net whole;
  nn::prune(net, 0.3);
  nn::load_state_dict(whole, nn::state_dict(net));
  const Gradients expected = backward(data.loss(whole));
  EXPECT_TRUE(
      is_close(backward(data.loss(net)).unmasked(net.conv.weight), expected[whole.conv.weight]));
  nn::to_sparse(net, {.always = true});
  EXPECT_TRUE(
      throws([&] { backward(data.loss(net)).unmasked(net.conv.weight); }, {"dense_gradients"}));
  const Gradients gradients = backward(data.loss(net), {.dense_gradients = true});
  EXPECT_TRUE(is_close(gradients.unmasked(net.conv.weight), expected[whole.conv.weight]));
  EXPECT_TRUE(is_close(gradients.unmasked(net.head.weight), expected[whole.head.weight]));
  nn::Sgd(net, {.lr = 1}).update(gradients);
  EXPECT_EQ(sum(net.head.weight.value() != 0).item<int>(), 54);
}

TEST(Regrowth, AWeightComesBackAtZeroWithoutMomentum) {
  nn::Linear layer = linear_with(floats({1, 2}, {1, 2}));
  nn::Sgd sgd(layer, {.lr = 1, .momentum = 0.5});
  const auto step = [&] { sgd.update(backward(sum(layer(floats({1, 1}, {1, 2}))))); };
  step();
  nn::set_mask(layer.weight, flags({1, 0}, {1, 2}));
  nn::to_sparse(layer, {.always = true});
  step();
  nn::set_mask(layer.weight, flags({1, 1}, {1, 2}));
  step();
  EXPECT_TRUE(holds(layer.weight.value(), {-3.25, -1}));
}

TEST(PrunedFiles, AreSmallAndRestoreMasksAndForms) {
  const TemporaryFolder folder;
  nn::Linear layer(100, 100);
  nn::save(layer, folder / "whole");
  nn::prune(layer, 0.05);
  nn::to_sparse(layer, {.always = true});
  nn::save(layer, folder / "pruned");
  EXPECT_LT(file_size(folder / "pruned"), file_size(folder / "whole") / 9);

  nn::Linear loaded(100, 100);
  nn::move_to(loaded, test_device());
  nn::load(loaded, folder / "pruned");
  EXPECT_TRUE(same_bits(loaded.weight.value(), layer.weight.value()));
  EXPECT_TRUE(same_bits(nn::mask_of(loaded.weight), nn::mask_of(layer.weight)));
  EXPECT_TRUE(nn::sparsity_report(loaded).layers[0].is_sparse);

  nn::save(layer, folder / "exported", {.dense = true});
  EXPECT_TRUE(same_bits(load_tensors(folder / "exported").at("weight"), layer.weight.value()));
}

TEST(PrunedFiles, WeightsUnderAMaskAreDroppedOnlyOnRequest) {
  nn::Linear layer = linear_with(floats({1, 2, 3, 4}, {2, 2}));
  const TensorMap early{{"weight", floats({5, 6, 7, 8}, {2, 2})}};
  nn::prune(layer, 0.5);
  nn::to_sparse(layer, {.always = true});
  EXPECT_TRUE(throws([&] { nn::load_state_dict(layer, early); }, {"weight has 2", "apply_masks"}));
  nn::load_state_dict(layer, early, {.apply_masks = true});
  EXPECT_TRUE(holds(layer.weight.value(), {0, 0, 7, 8}));
}

TEST(PrunedFiles, ThatShareNoNameWithTheModelAreRefused) {
  const TemporaryFolder folder;
  nn::Linear layer = linear_with(floats({1, 2, 3, 4}, {2, 2}));
  nn::prune(layer, 0.5);
  nn::save(layer, folder / "pruned");
  Net net;
  EXPECT_TRUE(throws([&] { nn::load(net, folder / "pruned", {.strict = false}); },
                     {"nothing would be loaded", "names like weight"}));
}

TEST(PrunedFiles, VersionOneIsReadAndDamageIsNamed) {
  nn::Linear layer = linear_with(filled({2, 5}, 1));
  const TensorMap stored{{"weight.pruned_header", int64s({1, 1, 2, 5})},
                         {"weight.pruned_mask", int64s({0b101, 0b10}).to(DType::uint8)},
                         {"weight.pruned_values", floats({7, 8, 9})}};
  const auto load_with = [&](const std::string& part, const Tensor& x) {
    TensorMap state = stored;
    state["weight.pruned_" + part] = x;
    return [&layer, state] { nn::load_state_dict(layer, state); };
  };
  EXPECT_TRUE(throws(load_with("header", int64s({2, 1, 2, 5})), {"version 2"}));
  EXPECT_TRUE(throws(load_with("header", int64s({1, 1, 5, 2})), {"[5, 2]", "[2, 5]"}));
  EXPECT_TRUE(throws(load_with("header", int64s({1, 1, 1 << 20, 1 << 20})), {"damaged"}));
  EXPECT_TRUE(throws(load_with("header", int64s({1, 1, 2, 50})), {"2 bytes for 100 weights"}));
  EXPECT_TRUE(throws(load_with("values", floats({7})), {"keeps 3", "1 are stored"}));
  EXPECT_TRUE(throws(load_with("mask", floats({7})), {"no uint8 vector"}));
  EXPECT_EQ(nn::density(layer), 1);
  nn::load_state_dict(layer, stored);
  EXPECT_TRUE(holds(layer.weight.value(), {7, 0, 8, 0, 0, 0, 0, 0, 0, 9}));
}

}  // namespace
}  // namespace reprise::test
