// The manual's recipes give PyTorch's losses and gradients.
#include "nn/functions/recorded.h"
#include "recipes/accumulation.h"
#include "recipes/gradient_penalty.h"
#include "recipes/link_prediction.h"
#include "recipes/pinn.h"
#include "recipes/seq2seq.h"
#include "recipes/unet.h"
#include "support/replayed.h"

namespace reprise::test {
namespace {

TEST(Recipe, UNet) {
  expect_layer("unet", recipes::UNet(),
               [](const auto& model, Inputs x) { return model.loss(x[0], x[1]); });
}

TEST(Recipe, Seq2Seq) {
  expect_layer("seq2seq", recipes::Seq2Seq(),
               [](const auto& model, Inputs x) { return model.loss(x[0], x[1], x[2]); });
}

TEST(Recipe, Pinn) {
  expect_layer("pinn", recipes::Pinn(),
               [](const auto& model, Inputs x) { return model.loss(x[0], x[1]); });
}

TEST(Recipe, Critic) {
  expect_layer("gradient_penalty", recipes::Critic(),
               [](const auto& model, Inputs x) { return model.loss(x[0], x[1], x[2]); });
}

TEST(Recipe, LinkPrediction) {
  const graph::Graph graph(recorded_inputs("links")[1], 7);
  expect_layer("links", recipes::LinkModel(),
               [&](const auto& model, Inputs x) { return model.loss(graph, x[0], x[1], x[2]); });

  // Nodes are joined within six groups, which their features tell.
  const Tensor groups = remainder(arange(60), 6);
  const Tensor is_edge = (unsqueeze(groups, 1) == groups) & (rand({60, 60}) < 0.3);
  const Tensor edges = graph::to_undirected(transpose(nonzero(is_edge))).to(test_device());
  recipes::LinkModel model;
  nn::move_to(model, test_device());
  EXPECT_GT(recipes::train_links(model, one_hot(groups, 6).to(test_device()), edges, 30), 0.8);
}

TEST(Recipe, GradientAccumulation) {
  recipes::DeepClassifier model;
  load_recorded("accumulation", model);
  const std::vector<Tensor> x = recorded_inputs("accumulation");
  const TensorMap recorded = recorded_functions().under("accumulation");
  const auto step = [&] {
    const Gradients gradients = model.gradients(x[0], x[1], 3);
    TensorMap named;
    for (const auto& [name, parameter] : nn::parameters(model)) named[name] = gradients[parameter];
    return named;
  };
  for (const TensorMap& gradients : eager_and_replayed(step)) {
    for (const auto& [name, gradient] : gradients) {
      EXPECT_TRUE(matches(gradient * recorded.at("upstream"), recorded.at("first.weight." + name)))
          << name;
    }
  }
}

}  // namespace
}  // namespace reprise::test
