// nn::lstm, on weights of the caller's.
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(LstmFunction, EqualsTheLayerAndChecksItsWeights) {
  nn::Lstm layer(5, 4);
  nn::move_to(layer, test_device());
  const nn::LstmWeights& own = layer.weights();
  const Tensor x = on_device(randn({3, 2, 3}));
  const nn::LstmInputs inputs{.initial = {on_device(randn({1, 2, 4})), on_device(randn({1, 2, 4}))},
                              .lengths = on_device(tensor({3, 1})),
                              .constant = on_device(randn({2, 2}))};
  const nn::LstmResult expected = layer(x, inputs);
  const nn::LstmResult found =
      nn::lstm(x, own.weight_ih, own.weight_hh, own.bias_ih + own.bias_hh, inputs);
  EXPECT_TRUE(same_bits(found.output, expected.output));
  EXPECT_TRUE(same_bits(found.state.c, expected.state.c));
  EXPECT_TRUE(same_bits(backward(sum(found.state.h))[own.weight_hh],
                        backward(sum(expected.state.h))[own.weight_hh]));
  EXPECT_TRUE(
      throws([&] { nn::lstm(x, own.weight_hh, own.weight_ih, {}); }, {"lstm", "weight_hh"}));
  EXPECT_TRUE(
      throws([&] { nn::lstm(x, own.weight_ih, own.weight_hh, {}); }, {"lstm", "input size is 5"}));
}

}  // namespace
}  // namespace reprise::test
