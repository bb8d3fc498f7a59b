#include "nn/functions/recorded.h"

#include "support/replayed.h"

namespace reprise::test {

const PyTorchFixture& recorded_functions() {
  static const auto* const fixture = new PyTorchFixture("functions");  // It outlives the device.
  return *fixture;
}

std::vector<Tensor> recorded_inputs(const std::string& name) {
  std::vector<Tensor> inputs;
  for (const auto& [position, x] : recorded_functions().under(name + ".input")) inputs.push_back(x);
  return inputs;
}

void load_recorded(const std::string& name, ModelRef model) {
  nn::move_to(model, test_device());
  nn::load_state_dict(model, recorded_functions().under(name + ".weight"));
}

testing::AssertionResult matches(const Tensor& actual, const Tensor& expected) {
  if (!is_floating(expected.dtype())) return same_bits(actual, expected);
  const float scale = max(where(isfinite(expected), abs(expected), 0)).item();
  return is_close(actual, expected, {1e-4, 2e-5 * scale + 1e-6});
}

void expect_recorded(const std::string& name, const std::function<Tensor(Inputs)>& function,
                     std::optional<ModelRef> model) {
  SCOPED_TRACE(name);
  const TensorMap recorded = recorded_functions().under(name);
  std::vector<Tensor> inputs = recorded_inputs(name);
  TensorMap leaves;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string key = "input." + std::to_string(i);
    if (recorded.contains("first." + key)) leaves[key] = inputs[i] = track(inputs[i]);
  }
  if (model) {
    load_recorded(name, *model);
    for (const auto& [key, parameter] : nn::parameters(*model)) leaves["weight." + key] = parameter;
  }
  const auto step = [&] {
    const Tensor output = function(inputs);
    TensorMap results{{"output", output.detach()}};
    const auto note = [&](const std::string& order, const Gradients& gradients) {
      for (const auto& [key, leaf] : leaves) {
        results[order + key] =
            gradients.contains(leaf) ? gradients[leaf].detach() : zeros_like(leaf);
      }
    };
    if (!recorded.contains("upstream")) return results;
    const Tensor& upstream = recorded.at("upstream");
    note("first.", backward(output, {.gradient = upstream, .retain_graph = true}));
    if (!recorded.contains("second." + leaves.begin()->first)) return results;
    Tensor total = sum(output * upstream);
    for (const Tensor& gradient :
         backward(output, {.gradient = upstream, .create_graph = true}).values()) {
      total = total + sum(square(gradient));
    }
    note("second.", backward(total));
    return results;
  };
  for (const InstructionSet set :
       test_device().is_cpu() ? supported_instruction_sets() : std::vector{instruction_set()}) {
    set_instruction_set(set);
    for (const TensorMap& results : eager_and_replayed(step)) {
      for (const auto& [key, x] : results)
        EXPECT_TRUE(matches(x, recorded.at(key))) << key << " on " << to_string(set);
    }
  }
}

}  // namespace reprise::test
