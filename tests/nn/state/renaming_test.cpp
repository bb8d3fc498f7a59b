// Loading under other names and layouts.
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Renaming, JoinsTransposesAndIgnores) {
  nn::Linear layer(2, 3);
  const TensorMap file{{"net.q.w", tensor({{1.f}, {2.f}})},
                       {"net.k.w", tensor({{3.f, 5.f}, {4.f, 6.f}})},
                       {"net.b7", tensor({7.f, 8.f, 9.f})},
                       {"net.mask", zeros(1)}};
  nn::load_state_dict(layer, file,
                      {.rename_patterns = {{R"(^net\.)", ""},
                                           {R"(q\.(w))", "$1eight[0]"},
                                           {R"(k\.w)", "weight[1]"},
                                           {R"(b\d)", "bias"}},
                       .transpose = "weight",
                       .ignore = "mask"});
  EXPECT_TRUE(holds(layer.weight.value(), {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(holds(layer.bias.value(), {7, 8, 9}));
}

TEST(Renaming, NamesABadPatternAndEntriesThatCollide) {
  nn::Linear layer(1, 1, {.bias = false});
  const TensorMap file{{"a", ones({1, 1})}, {"b", zeros({1, 1})}};
  EXPECT_TRUE(throws([&] { nn::load_state_dict(layer, file, {.rename_patterns = {{"(a", "x"}}}); },
                     {"(a"}));
  EXPECT_TRUE(
      throws([&] { nn::load_state_dict(layer, file, {.rename_patterns = {{"^[ab]$", "weight"}}}); },
             {"weight"}));
}

}  // namespace
}  // namespace reprise::test
