// An error inside a model names the layer.
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

struct NamedParts {
  nn::Linear first{4, 8};
  nn::Sequential head{nn::Linear(8, 3), nn::MaxPool2d{2}};
  nn::Lstm lstm{3, 2};
  nn::LayerNorm norm{5};
  nn::MultiheadAttention attention{4, 2};
  REPRISE_FIELDS(first, head, lstm, norm, attention)
};

TEST(LayerNames, AreInTheErrorsOfAModel) {
  NamedParts model;
  const nn::Adam adam(model);
  const auto fails_in = [](const auto& layer, const Shape& input, const std::string& name) {
    return throws([&] { layer(ones(input)); }, {"in the layer \"" + name + "\"."});
  };
  EXPECT_TRUE(fails_in(model.first, {2, 7}, "first"));
  EXPECT_TRUE(fails_in(model.head, {2, 7}, "head.0"));
  EXPECT_TRUE(fails_in(model.head, {2, 8}, "head.1"));
  EXPECT_TRUE(fails_in(model.lstm, {2, 2, 7}, "lstm"));
  EXPECT_TRUE(fails_in(model.norm, {2, 7}, "norm"));
  EXPECT_TRUE(fails_in(model.attention, {1, 2, 7}, "attention"));
}

TEST(LayerNames, ArePositionsInASequentialThatNothingHasWalked) {
  const nn::Sequential model{nn::Linear(4, 8), nn::Relu{}, nn::Linear(7, 2)};
  EXPECT_TRUE(throws([&] { model(ones({1, 4})); }, {"linear", "[2, 7]", "in the layer \"2\"."}));
}

TEST(LayerNames, AreNotNeededToFindWhatALambdaHolds) {
  const nn::Sequential model{[layer = nn::Linear(2, 3)](const Tensor& x) { return layer(x); }};
  EXPECT_TRUE(throws([&] { nn::parameters(model); }, {"a Parameter [3, 2]", "REPRISE_FIELDS"}));
}

// A std::vector would copy a layer whose move might throw, and a layer cannot be copied.
template <class... Layers>
constexpr bool kMoveSafely = (std::is_nothrow_move_constructible_v<Layers> && ...);
static_assert(kMoveSafely<Tensor, Parameter, Buffer, SparseMatrix, Generator, nn::Linear,
                          nn::Conv2d, nn::BatchNorm2d, nn::Embedding, nn::Lstm, nn::Sequential,
                          nn::TransformerEncoder, nn::ParameterList, nn::Schedule, nn::Adam>);

}  // namespace
}  // namespace reprise::test
