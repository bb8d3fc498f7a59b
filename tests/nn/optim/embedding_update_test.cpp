// A large table's gradient is kept as the rows that were looked up. Every use of it must give the
// dense gradient's result.
#include <functional>

#include "../../../examples/custom_optimizer/lion.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

struct Recommender {
  nn::Linear head{7, 1};
  nn::Embedding table{3000, 7, {.padding_idx = 4}};
  REPRISE_FIELDS(head, table)
  bool is_dense = false;

  Tensor loss(const Tensor& ids) const {
    // A table that is not a leaf gets a dense gradient.
    const Tensor weight = is_dense ? table.weight * 1 : Tensor(table.weight);
    return sum(square(head(embedding(ids, weight, {.padding_idx = 4}))));
  }
};

using Differentiate = std::function<Gradients(const Recommender&, const Tensor& ids)>;
using OptimizerFor = std::function<nn::Optimizer(const Recommender&)>;

Gradients plainly(const Recommender& model, const Tensor& ids) { return backward(model.loss(ids)); }
nn::Optimizer plain_sgd(const Recommender& model) { return nn::Sgd(model, {.lr = 0.01}); }
Tensor some_ids() { return on_device(cat({randint(20, 0, 3000), randint(20, 0, 8)})); }

Tensor trained(const OptimizerFor& make, const Differentiate& differentiate, bool is_dense,
               bool compiles) {
  manual_seed(3);
  set_deterministic(true);
  Recommender model{.is_dense = is_dense};
  nn::move_to(model, test_device());
  nn::Optimizer optimizer = make(model);
  auto step = compile([&](const Tensor& ids) { optimizer.update(differentiate(model, ids)); },
                      {.enabled = compiles});
  for (int call = 0; call < 6; ++call) step(some_ids());
  return model.table.weight.value();
}

void expect_dense_result(const OptimizerFor& make, const Differentiate& differentiate = plainly) {
  const Tensor expected = trained(make, differentiate, true, false);
  EXPECT_TRUE(same_bits(trained(make, differentiate, false, false), expected));
  EXPECT_TRUE(same_bits(trained(make, differentiate, false, true), expected));
}

TEST(EmbeddingUpdate, EveryOptimizerGivesTheDenseResult) {
  for (const nn::SgdOptions& options : {nn::SgdOptions{},
                                        {.weight_decay = 0.1},
                                        {.momentum = 0.9},
                                        {.momentum = 0.9, .nesterov = true}}) {
    expect_dense_result([&](const Recommender& model) { return nn::Sgd(model, options); });
  }
  expect_dense_result([](const Recommender& model) { return nn::Adam(model); });
  expect_dense_result([](const Recommender& model) { return nn::AdamW(model); });
  expect_dense_result([](const Recommender& model) { return nn::Optimizer(model, Lion{}, {}); });
}

TEST(EmbeddingUpdate, AGradientMayBeAccumulatedScaledReplacedOrShared) {
  expect_dense_result(plain_sgd, [](const Recommender& model, const Tensor& ids) {
    Gradients total = plainly(model, ids);
    total += plainly(model, maximum(ids - 1, 0));
    return total;
  });
  expect_dense_result(plain_sgd, [](const Recommender& model, const Tensor& ids) {
    Gradients gradients = plainly(model, ids);
    gradients *= 0.25;
    return gradients;
  });
  expect_dense_result(plain_sgd, [](const Recommender& model, const Tensor& ids) {
    Gradients gradients = plainly(model, ids);
    gradients.set(model.table.weight, gradients[model.table.weight] + 1);
    return gradients;
  });
  expect_dense_result(plain_sgd, [](const Recommender& model, const Tensor& ids) {
    return backward(model.loss(ids) + sum(model.table.weight));
  });
}

TEST(EmbeddingUpdate, ClippingCountsARepeatedRowOnce) {
  const Differentiate clipped = [](const Recommender& model, const Tensor& ids) {
    Gradients gradients = plainly(model, ids);
    nn::clip_grad_norm(gradients, 0.5);
    return gradients;
  };
  EXPECT_TRUE(
      is_close(trained(plain_sgd, clipped, false, true), trained(plain_sgd, clipped, true, false)));
}

TEST(EmbeddingUpdate, ABadIndexElsewhereInTheStepLeavesTheTableAlone) {
  Recommender model;
  nn::move_to(model, test_device());
  nn::Adam adam(model);
  const Tensor ids = some_ids(), scores = noise({5});
  auto step = compile([&](const Tensor& index) {
    const Gradients gradients = plainly(model, ids);
    const Tensor metric = index_select(cumsum(scores, 0), 0, index);
    adam.update(gradients);
    return metric;
  });
  for (int call = 0; call < 3; ++call) step(on_device(tensor({1})));
  const Tensor before = clone(model.table.weight.value());
  EXPECT_TRUE(throws([&] { step(on_device(tensor({77}))).item(); }, {"77"}));
  EXPECT_TRUE(same_bits(model.table.weight.value(), before));
}

TEST(EmbeddingUpdate, TheDenseGradientIsNeverMade) {
  Recommender model;
  nn::move_to(model, test_device());
  nn::Adam adam(model);
  const Tensor ids = some_ids();
  const std::size_t before = memory_stats(test_device()).in_use_bytes;
  Gradients gradients = plainly(model, ids);
  nn::clip_grad_norm(gradients, 1);
  EXPECT_LT(memory_stats(test_device()).in_use_bytes - before, 3000 * 7);
  auto step = compile([&] { adam.update(plainly(model, ids)); });
  for (int call = 0; call < 3; ++call) step();
  EXPECT_LT(step.stats().arena_bytes, 3000 * 7);
}

}  // namespace
}  // namespace reprise::test
