// The walk over a struct's fields, and the parameters and buffers that it finds.
#include <map>

#include "support/testing.h"

namespace reprise::test {
namespace {

using Names = std::vector<std::string>;

class NameCollector final : public FieldVisitor {
 public:
  Names names;

 private:
  void on_parameter(Parameter& /*parameter*/) override { names.push_back("parameter " + path()); }
  void on_buffer(Buffer& /*buffer*/) override { names.push_back("buffer " + path()); }
  void on_tensor(Tensor& /*tensor*/) override { names.push_back("tensor " + path()); }
};

Names names_in(ConstModelRef model) {
  NameCollector collector;
  model.accept(collector);
  return collector.names;
}

struct Leaf {
  Parameter weight{zeros({1})};
  REPRISE_FIELDS(weight)
};

TEST(Walk, NamesEveryKindOfFieldInTheOrderListed) {
  struct {
    Leaf inner;
    Buffer mean{zeros({1})};
    Tensor table_ = zeros({1});
    int width = 3;
    REPRISE_FIELDS(mean, inner, table_, width)
  } model;
  EXPECT_EQ(names_in(model), (Names{"buffer mean", "parameter inner.weight", "tensor table"}));
}

TEST(Walk, PassesThroughContainers) {
  struct {
    std::vector<Leaf> list = std::vector<Leaf>(2);
    std::optional<Leaf> maybe = Leaf{};
    std::unique_ptr<Leaf> owned = std::make_unique<Leaf>();
    std::tuple<int, Leaf> pair;
    std::map<std::string, Leaf> heads;
    REPRISE_FIELDS(list, maybe, owned, pair, heads)
  } model;
  model.heads["tags"];
  EXPECT_EQ(names_in(model), (Names{"parameter list.0.weight", "parameter list.1.weight",
                                    "parameter maybe.weight", "parameter owned.weight",
                                    "parameter pair.1.weight", "parameter heads.tags.weight"}));
}

TEST(Walk, SkipsWhatIsAbsent) {
  struct {
    Parameter bias;
    Buffer mean;
    std::optional<Leaf> maybe;
    std::unique_ptr<Leaf> owned;
    REPRISE_FIELDS(bias, mean, maybe, owned)
  } model;
  EXPECT_EQ(names_in(model), Names());
}

TEST(Walk, TakesNamesMadeAtRunTime) {
  struct {
    Leaf layers[2];
    void visit_fields(FieldVisitor& visit) {
      for (const int i : {0, 1}) visit("weight_l" + std::to_string(i), layers[i].weight);
    }
  } model;
  EXPECT_EQ(names_in(model), (Names{"parameter weight_l0", "parameter weight_l1"}));
}

static_assert(!std::is_copy_assignable_v<Parameter> && !std::is_copy_assignable_v<Buffer>);
static_assert(!std::is_assignable_v<Parameter&, Tensor>, "It would cut optimizers off.");

TEST(Parameter, CopiesItsInitialValueAndKeepsItsLayout) {
  const Tensor initial = transpose(counting({2, 3}));
  const Parameter weight(initial);
  assign(initial, 0);
  EXPECT_TRUE(holds(weight, {0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(weight.value().strides(), Strides(1, 3));
  EXPECT_EQ(weight.shape(), Shape(3, 2));
  EXPECT_EQ(weight.device(), test_device());
}

TEST(Parameter, GivesEachElementOfABroadcastValueItsOwnMemory) {
  const Parameter weight(expand(floats({1}), {2}));
  assign(weight, floats({3, 4}));
  EXPECT_TRUE(holds(weight, {3, 4}));
}

TEST(Parameter, IsFloat32) {
  EXPECT_TRUE(throws([] { Parameter{int64s({1})}; }, {"Parameter", "int64"}));
}

TEST(Parameter, IsALeafUnlessFrozen) {
  Parameter weight(floats({3}));
  EXPECT_TRUE(holds(backward(weight * weight)[weight], {6}));
  EXPECT_FALSE(weight.value().requires_grad());
  weight.set_frozen(true);
  EXPECT_TRUE(weight.frozen());
  EXPECT_FALSE((weight * weight).requires_grad());
}

TEST(Parameter, KeepsItsGradientWhenTheHandleMoves) {
  Parameter weight(floats({3}));
  const Gradients gradients = backward(weight * 2);
  const Parameter moved = std::move(weight);
  EXPECT_TRUE(holds(gradients[moved], {2}));
}

TEST(Parameter, ThatIsAbsentIsAnUndefinedOperand) {
  const Parameter absent;
  EXPECT_FALSE(absent.defined());
  EXPECT_TRUE(holds(linear(floats({2}), floats({3}, {1, 1}), absent), {6}));
}

TEST(Buffer, IsWrittenThroughAConstHandleAndNeverLearned) {
  const Buffer count(int64s({0}));
  assign(count, count + 1);
  EXPECT_TRUE(same_bits(count, int64s({1})));

  const Buffer total(floats({0}));
  assign(total, (track(floats({2})) * 2).detach());
  EXPECT_FALSE(Tensor(total).requires_grad());
}

}  // namespace
}  // namespace reprise::test
