// State that lies inside a model, but that its fields do not list as they should.
#include "reprise/nn/nn.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

void expect_refused(ModelRef model, std::initializer_list<std::string_view> parts) {
  const TemporaryFolder folder;
  EXPECT_TRUE(throws([&] { nn::save(model, folder / "model.safetensors"); }, parts));
  EXPECT_TRUE(throws([&] { nn::Checkpoint().add_model("m", model).save(folder / "run"); }, parts));
  EXPECT_TRUE(throws([&] { nn::state_dict(model); }, parts));
  EXPECT_TRUE(throws([&] { nn::load_state_dict(model, {}, {.strict = false}); }, parts));
  EXPECT_TRUE(throws([&] { nn::move_to(model, test_device()); }, parts));
  EXPECT_TRUE(throws([&] { nn::Adam{nn::parameters(model)}; }, parts));
}

template <class Member>
struct Forgetful {
  Member forgotten;
  nn::Linear head{4, 1};
  REPRISE_FIELDS(head)
};

template <class Member>
void expect_missed(Member member, std::string_view description) {
  Forgetful<Member> model{std::move(member)};
  expect_refused(model, {description, "REPRISE_FIELDS", "REPRISE_LEAVE_OUT"});
}

TEST(ForgottenField, IsRefusedWhateverItIs) {
  nn::Linear frozen(2, 3);
  nn::freeze(frozen);
  expect_missed(std::move(frozen), "a Parameter [3, 2]");
  expect_missed(Buffer(zeros({5})), "a Buffer [5]");
  expect_missed(std::optional(Parameter(zeros({5}))), "a Parameter [5]");
  expect_missed(nn::Sequential{nn::Relu{}, nn::Linear(2, 3)}, "a Parameter [3, 2]");
  expect_missed(nn::Lstm(2, 3), "a Parameter [12, 2]");
  expect_missed(nn::TransformerEncoder(4, 2, 1), "and 6 more");
}

TEST(ForgottenField, IsFoundInAPartThatHasMoved) {
  std::vector<Forgetful<Buffer>> parts(1);
  parts[0].forgotten = Buffer(zeros({5}));
  parts.resize(100);
  std::swap(parts[0], parts[7]);
  expect_refused(parts, {R"(a Buffer [5] in "7")"});
}

TEST(ForgottenField, IsFoundInADerivedStructAndInItsBase) {
  struct Base {
    Parameter inherited{zeros({2})};
    REPRISE_FIELDS(inherited)
  };
  struct Silent : Base {
    Parameter own{zeros({3})};
  } silent;
  struct Hiding : Base {
    Parameter own{zeros({3})};
    REPRISE_FIELDS(own)  // NOLINT(bugprone-derived-method-shadowing-base-method)
  } hiding;
  expect_refused(silent, {"a Parameter [3]"});
  expect_refused(hiding, {"a Parameter [2]", "derived"});
}

TEST(ForgottenField, IsNoneIfItHoldsNothingOrIsTiedToAListedOne) {
  const Forgetful<nn::Sequential> activations{{nn::Relu{}, nn::Tanh{}}};
  EXPECT_EQ(nn::state_dict(activations).size(), 2U);
  Forgetful<Parameter> model;
  EXPECT_EQ(nn::state_dict(model).size(), 2U);
  nn::tie(model.forgotten, model.head.weight);
  EXPECT_EQ(nn::state_dict(model).size(), 2U);
}

TEST(ForgottenField, MayBeLeftOutOnPurpose) {
  struct Pair {
    nn::Linear student{2, 2};
    nn::Sequential teacher{nn::Linear(2, 2), nn::Relu{}};
    Buffer scratch{zeros({1})};
    REPRISE_FIELDS(student)
    REPRISE_LEAVE_OUT(teacher, scratch)
  };
  struct {
    Pair pair;
    REPRISE_FIELDS(pair)
  } model;
  EXPECT_EQ(nn::state_dict(model).size(), 2U);
  EXPECT_EQ(nn::parameters(model).size(), 2U);
  EXPECT_EQ(nn::state_dict(model.pair.teacher).size(), 2U);
}

struct WithTensor {
  nn::Linear layer{1, 1};
  Tensor scale;
  REPRISE_FIELDS(layer, scale)
};

TEST(TrackedField, IsRefused) {
  for (const Tensor& scale : {track(ones({1})), 0.1 * track(ones({1}))}) {
    WithTensor model{.scale = scale};
    expect_refused(model, {R"("scale")", "tracked", "Parameter"});
  }
}

TEST(TrackedField, IsNotAKeptActivation) {
  WithTensor model;
  model.scale = model.layer(ones({1, 1}));
  EXPECT_TRUE(same_bits(nn::state_dict(model).at("scale"), model.scale));
}

}  // namespace
}  // namespace reprise::test
