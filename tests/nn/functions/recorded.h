// Holds a function or a layer to what tests/fixtures/make_functions.py recorded under its name: the
// result and the first and second derivatives, eager and replayed.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reprise/reprise.h"
#include "support/pytorch_fixture.h"
#include "support/testing.h"

namespace reprise::test {

using Inputs = const std::vector<Tensor>&;

const PyTorchFixture& recorded_functions();
std::vector<Tensor> recorded_inputs(const std::string& name);
/// Moves the model to the device, and gives it PyTorch's weights.
void load_recorded(const std::string& name, ModelRef model);
/// To 1e-4 of the expected values' scale.
testing::AssertionResult matches(const Tensor& actual, const Tensor& expected);

void expect_recorded(const std::string& name, const std::function<Tensor(Inputs)>& function,
                     std::optional<ModelRef> model = std::nullopt);

/// `call(layer, inputs)` runs it.
template <class Layer, class Call>
void expect_layer(const std::string& name, Layer layer, const Call& call) {
  expect_recorded(name, [&](Inputs x) { return call(layer, x); }, ModelRef(layer));
}

template <class Layer>
void expect_layer(const std::string& name, Layer layer) {
  expect_layer(name, std::move(layer), [](const Layer& held, Inputs x) { return held(x[0]); });
}

}  // namespace reprise::test
