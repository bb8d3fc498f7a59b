// Listing, tying, freezing and moving the parameters of a model.
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using Names = std::vector<std::string>;

Names names_of(const nn::ParameterList& parameters) {
  Names names;
  for (const nn::NamedParameter& item : parameters) names.push_back(item.name);
  return names;
}

struct Model {
  nn::Linear body{2, 2};
  nn::Linear head{2, 2, {.bias = false}};
  Buffer count{tensor({0})};
  Tensor table = tensor({1.f, 2.f});
  REPRISE_FIELDS(body, head, count, table)

  Tensor operator()() const { return sum(head(body(table))); }
};

class Parameters : public testing::Test {
 protected:
  Parameters() { nn::move_to(model, test_device()); }

  Model model;
};

TEST_F(Parameters, AreListedByNameInTheOrderOfTheFields) {
  EXPECT_EQ(names_of(nn::parameters(model)), (Names{"body.weight", "body.bias", "head.weight"}));
  EXPECT_EQ(names_of(nn::parameters(model.head)), Names{"weight"});
  EXPECT_EQ(nn::parameter_count(model), 10);
}

TEST_F(Parameters, InAListAreTheModelsOwnAndEachOccursOnce) {
  const nn::ParameterList list(model.head, model);
  EXPECT_EQ(list.size(), 3U);
  assign(list.begin()->parameter, 7);
  EXPECT_TRUE(holds(model.head.weight, {7, 7, 7, 7}));
}

TEST_F(Parameters, InAListOutliveTheirModel) {
  const nn::ParameterList list = nn::parameters(Parameter(floats({4})));
  EXPECT_TRUE(holds(list.begin()->parameter, {4}));
}

TEST_F(Parameters, ThatAreTiedCountOnceAndAddTheirGradients) {
  nn::tie(model.head.weight, model.body.weight);
  EXPECT_EQ(names_of(nn::parameters(model)), (Names{"body.weight", "body.bias"}));
  EXPECT_EQ(nn::parameter_count(model), 6);

  assign(model.body.weight, 1);
  nn::Sgd(model, {.lr = 1}).update(backward(sum(model.body.weight * 2 + model.head.weight * 3)));
  EXPECT_TRUE(holds(model.head.weight, {-4, -4, -4, -4}));
}

TEST_F(Parameters, AreTiedOnlyIfTheirShapesAgree) {
  EXPECT_TRUE(
      throws([&] { nn::tie(model.body.bias, model.body.weight); }, {"tie", "[2]", "[2, 2]"}));
}

TEST_F(Parameters, ThatAreClonedGoTheirOwnWay) {
  assign(model.body.bias, 1);
  const Parameter copy = nn::clone(model.body.bias);
  assign(model.body.bias, 2);
  EXPECT_TRUE(holds(copy, {1, 1}));
  EXPECT_FALSE(backward(sum(copy)).contains(model.body.bias));
}

TEST_F(Parameters, ThatAreFrozenGetNoGradientButPassItOn) {
  nn::freeze(model.head);
  const Gradients gradients = backward(model());
  EXPECT_FALSE(gradients.contains(model.head.weight));
  EXPECT_TRUE(gradients.contains(model.body.weight));
  nn::unfreeze(model);
  EXPECT_EQ(backward(model()).size(), 3U);
}

TEST_F(Parameters, MoveWithTheBuffersAndTensorsAndStayTied) {
  REPRISE_SKIP_WITHOUT_GPU();
  EXPECT_EQ(model.count.device(), test_device());
  EXPECT_EQ(model.table.device(), test_device());
  nn::tie(model.head.weight, model.body.weight);
  const Tensor there = model();

  nn::move_to(model, Device::cpu());
  EXPECT_EQ(model.head.weight.device(), Device::cpu());
  EXPECT_EQ(nn::parameters(model).size(), 2U);
  EXPECT_TRUE(is_close(model(), there));
}

TEST_F(Parameters, KeepTheirLayoutWhenMoved) {
  Parameter weight(transpose(tensor({{1.f, 2.f, 3.f}, {4.f, 5.f, 6.f}})));
  nn::move_to(weight, test_device());
  EXPECT_EQ(weight.value().strides(), Strides(1, 3));
  EXPECT_TRUE(holds(weight, {1, 4, 2, 5, 3, 6}));
}

}  // namespace
}  // namespace reprise::test
