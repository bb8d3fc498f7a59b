#include "support/pytorch_fixture.h"

#include "reprise/nn/parameters.h"
#include "reprise/nn/state.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

void expect_close(const TensorMap& actual, const TensorMap& expected, const char* what) {
  EXPECT_EQ(actual.size(), expected.size()) << what;
  for (const auto& [name, tensor] : expected) {
    EXPECT_TRUE(is_close(actual.at(name), tensor)) << what << " of " << name;
  }
}

}  // namespace

PyTorchFixture::PyTorchFixture(const std::string& workload)
    : tensors_(load_tensors(fixture_path(workload + ".safetensors"))) {
  for (auto& [name, tensor] : tensors_) tensor = on_device(tensor);
}

void PyTorchFixture::initialize(ModelRef model) const {
  nn::move_to(model, test_device());
  nn::load_state_dict(model, under("initial"));
}

void PyTorchFixture::expect_training(const std::string& run, ConstModelRef model, Mode mode,
                                     const TrainingStep& step) const {
  SCOPED_TRACE(run + (mode == Mode::compiled ? ", compiled" : ", eager"));
  const nn::ParameterList parameters = nn::parameters(model);
  auto compiled = compile(
      [&] {
        Gradients applied;
        std::pair<Tensor, TensorMap> result{step(applied), {}};
        for (const auto& [name, parameter] : parameters) result.second[name] = applied[parameter];
        return result;
      },
      {.enabled = mode == Mode::compiled});

  const Tensor losses = tensors_.at(run + ".losses");
  for (std::int64_t i = 0; i < losses.size(0); ++i) {
    const auto [loss, gradients] = compiled();
    EXPECT_TRUE(is_close(loss, losses[i])) << "loss of step " << i;
    if (i == 0) expect_close(gradients, under(run + ".gradients"), "gradient");
  }
  expect_close(nn::state_dict(model), under(run + ".trained"), "final value");
  EXPECT_EQ(compiled.stats().replays > 0, mode == Mode::compiled) << compiled.stats().why_eager;
}

TensorMap PyTorchFixture::under(const std::string& prefix) const {
  TensorMap found;
  for (const auto& [name, tensor] : tensors_) {
    if (name.starts_with(prefix + '.')) found[name.substr(prefix.size() + 1)] = tensor;
  }
  return found;
}

}  // namespace reprise::test
