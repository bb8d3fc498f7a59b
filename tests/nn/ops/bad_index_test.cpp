// A bad index or label must leave a model as it was, however late a GPU reports it.
#include "nn/classifier.h"

namespace reprise::test {
namespace {

struct Tagger {
  nn::Embedding table{10, 4};
  nn::BatchNorm1d norm{4};
  REPRISE_FIELDS(table, norm)
};

TensorMap copy_of(TensorMap state) {
  for (auto& [name, x] : state) x = clone(x);
  return state;
}

class BadIndexInStep : public testing::TestWithParam<bool> {
 protected:
  BadIndexInStep() { nn::move_to(model, test_device()); }

  auto make_step() {
    return compile(
        [this](const Tensor& words, const Tensor& tags) {
          adam.update(backward(cross_entropy(model.norm(model.table(words)), tags)));
        },
        {.enabled = GetParam()});
  }

  Tagger model;
  nn::Adam adam{model, {.lr = 0.1}};
  const Tensor ids = int64s({1, 5, 9}), labels = int64s({0, 3, 1});
};

TEST_P(BadIndexInStep, StopsEveryUpdateUntilItIsReported) {
  auto step = make_step();
  for (int call = 0; call < 4; ++call) step(ids, labels);
  const TensorMap before = copy_of(nn::state_dict(model));
  const auto go_on = [&] {
    step(int64s({1, 10, 9}), labels);
    step(ids, labels);
    synchronize(test_device());
  };
  EXPECT_TRUE(throws(go_on, {"embedding: the index 10"}));
  expect_same_bits(nn::state_dict(model), before);

  step(ids, labels);
  EXPECT_FALSE(same_bits(model.table.weight, before.at("table.weight")));
  EXPECT_TRUE(holds(model.norm.num_batches_tracked, {5}));
}

TEST_P(BadIndexInStep, StopsTheUpdateAfterABadLabel) {
  auto step = make_step();
  for (int call = 0; call < 4; ++call) step(ids, labels);
  const Tensor before = clone(model.table.weight);
  const auto go_on = [&] {
    step(ids, int64s({0, 4, 1}));
    synchronize(test_device());
  };
  EXPECT_TRUE(throws(go_on, {"cross_entropy: the index 4"}));
  EXPECT_TRUE(same_bits(model.table.weight, before));
}

// On a GPU the look-ups share no operand with the update, and so could run beside it.
TEST_P(BadIndexInStep, StopsAnUpdateThatFollowsItAndNoneBefore) {
  const Tensor table = floats({5, 6});
  auto step = compile(
      [&](const Tensor& early, const Tensor& late) {
        const Tensor first = index_select(exp(exp(table - 6)), 0, early);
        model.norm(counting({3, 4}));
        return first + index_select(table, 0, late);
      },
      {.enabled = GetParam()});
  const Tensor good = int64s({0}), bad = int64s({2});
  for (int call = 0; call < 4; ++call) step(good, good);
  EXPECT_TRUE(throws([&] { step(bad, good).item(); }, {"the index 2"}));
  EXPECT_TRUE(holds(model.norm.num_batches_tracked, {4}));
  EXPECT_TRUE(throws([&] { step(good, bad).item(); }, {"the index 2"}));
  EXPECT_TRUE(holds(model.norm.num_batches_tracked, {5}));
}

INSTANTIATE_TEST_SUITE_P(EagerAndCompiled, BadIndexInStep, testing::Bool());

}  // namespace
}  // namespace reprise::test
