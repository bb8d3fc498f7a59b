// The fused LSTM, against PyTorch and against the same network written with plain ops.
#include "reprise/nn/nn.h"
#include "support/pytorch_fixture.h"
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using nn::Lstm;
using nn::LstmInputs;
using nn::LstmResult;

Lstm make(std::int64_t inputs, std::int64_t hidden, const nn::LstmOptions& options = {}) {
  Lstm lstm(inputs, hidden, options);
  nn::move_to(lstm, test_device());
  return lstm;
}

/// One direction of one layer, a step at a time. It leaves the final state in h and c.
Tensor unrolled_pass(const nn::LstmWeights& weights, const Tensor& x, const Tensor& lengths,
                     bool reverse, Tensor& h, Tensor& c) {
  std::vector<Tensor> outputs(x.size(0));
  for (std::int64_t turn = 0; turn < x.size(0); ++turn) {
    const std::int64_t step = reverse ? x.size(0) - 1 - turn : turn;
    const std::vector<Tensor> gates = split(linear(x[step], weights.weight_ih, weights.bias_ih) +
                                                linear(h, weights.weight_hh, weights.bias_hh),
                                            h.size(1), 1);
    const Tensor counts = unsqueeze(lengths > step, 1);
    c = where(counts, sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]), c);
    h = where(counts, sigmoid(gates[3]) * tanh(c), h);
    outputs[step] = where(counts, h, 0);
  }
  return stack(outputs);
}

LstmResult unrolled(const Lstm& lstm, Tensor x, const LstmInputs& inputs) {
  const std::int64_t steps = x.size(0), batch = x.size(1);
  if (inputs.constant.defined()) x = cat({x, expand(inputs.constant, {steps, batch, -1})}, 2);
  const Tensor lengths = inputs.lengths.defined() ? inputs.lengths : full(batch, steps);
  std::vector<Tensor> h, c;
  for (int layer = 0; layer < lstm.options().num_layers; ++layer) {
    std::vector<Tensor> outputs;
    for (int direction = 0; direction < (lstm.options().bidirectional ? 2 : 1); ++direction) {
      const Tensor zero = zeros({batch, lstm.hidden_size()});
      h.push_back(inputs.initial.h.defined() ? inputs.initial.h[std::ssize(h)] : zero);
      c.push_back(inputs.initial.c.defined() ? inputs.initial.c[std::ssize(c)] : zero);
      outputs.push_back(unrolled_pass(lstm.weights(layer, direction == 1), x, lengths,
                                      direction == 1, h.back(), c.back()));
    }
    x = cat(outputs, 2);
  }
  return {x, {stack(h), stack(c)}};
}

struct Case {
  const char* name;
  std::int64_t steps, batch, inputs, hidden;
  std::int64_t constants = 0;
  nn::LstmOptions options = {};
  bool has_state = false, has_lengths = false;
  bool reads_output = true, is_frozen = false;
  bool is_large = false;  ///< Too much for the emulator.
};

const Case kCases[] = {
    {"one_of_everything", 1, 1, 1, 1},
    {"no_bias", 3, 2, 3, 4, 0, {.bias = false}},
    {"ragged_tiles", 4, 9, 5, 19},
    {.name = "last_state_alone",
     .steps = 5,
     .batch = 4,
     .inputs = 2,
     .hidden = 16,
     .constants = 3,
     .reads_output = false},
    {"constants_alone", 3, 2, 0, 5, 4},
    {.name = "frozen",
     .steps = 3,
     .batch = 3,
     .inputs = 2,
     .hidden = 8,
     .has_state = true,
     .is_frozen = true},
    {.name = "every_option",
     .steps = 4,
     .batch = 5,
     .inputs = 3,
     .hidden = 6,
     .constants = 2,
     .options = {.num_layers = 2, .bidirectional = true},
     .has_state = true,
     .has_lengths = true},
    {"both_ways_with_constants", 3, 3, 2, 5, 2, {.bidirectional = true}, true},
    {"over_32_units", 6, 3, 2, 40},
    {"over_64_units", 4, 3, 2, 70},
    {.name = "several_groups",
     .steps = 23,
     .batch = 51,
     .inputs = 70,
     .hidden = 72,
     .constants = 66,
     .options = {.bidirectional = true},
     .has_state = true,
     .has_lengths = true,
     .is_large = true},
    {.name = "few_long_rows_whose_strips_threads_share",
     .steps = 71,
     .batch = 3,
     .inputs = 37,
     .hidden = 150,
     .constants = 2,
     .options = {.bidirectional = true},
     .has_state = true,
     .has_lengths = true,
     .is_large = true},
    {.name = "wide", .steps = 3, .batch = 26, .inputs = 4, .hidden = 192, .is_large = true},
};

/// A case's model and operands, drawn on the CPU.
struct Problem {
  explicit Problem(const Case& row)
      : lstm(row.inputs + row.constants, row.hidden, row.options),
        x(randn({row.steps, row.batch, row.inputs})),
        reads_output(row.reads_output) {
    const Shape state{row.options.num_layers * (row.options.bidirectional ? 2 : 1), row.batch,
                      row.hidden};
    if (row.constants > 0) constant = randn({row.batch, row.constants});
    if (row.has_state) initial = {randn(state), randn(state)};
    if (row.has_lengths)
      lengths = cat({tensor({std::int64_t{0}}), randint(row.batch - 1, 1, row.steps + 1)});
    if (row.is_frozen) nn::freeze(lstm);
  }

  /// The results, and then the gradients of everything.
  template <class Network>
  std::vector<Tensor> solve(const Network& network) const {
    std::vector<Tensor> leaves;
    const auto tracked = [&](const Tensor& t) {
      return t.defined() ? leaves.emplace_back(track(t)) : t;
    };
    const auto [output, state] = network(
        lstm, tracked(x), {{tracked(initial.h), tracked(initial.c)}, lengths, tracked(constant)});
    const auto weighted = [](const Tensor& t) {
      return sum(flatten(t) * cos(arange(t.numel(), {.device = t.device()})));
    };
    const Gradients gradients = backward(
        reads_output ? weighted(output) + weighted(state.c) + sum(state.h) : weighted(state.h));
    std::vector<Tensor> found = {output, state.h, state.c};
    for (const Tensor& leaf : leaves) found.push_back(gradients[leaf]);
    for (const auto& [name, parameter] : nn::parameters(lstm)) {
      if (!parameter.frozen()) found.push_back(gradients[parameter]);
    }
    return found;
  }

  std::vector<Tensor> solve() const {
    return solve(
        [](const Lstm& fused, const Tensor& t, const LstmInputs& more) { return fused(t, more); });
  }

  Lstm lstm;
  Tensor x, constant, lengths;
  nn::LstmState initial;
  bool reads_output;
  REPRISE_FIELDS(lstm, x, constant, lengths, initial)
};

class LstmCase : public testing::TestWithParam<Case> {
  void SetUp() override {
    if (GetParam().is_large && is_emulated()) GTEST_SKIP() << "It is too large for the emulator.";
  }
};

TEST_P(LstmCase, MatchesPlainOps) {
  Problem problem(GetParam());
  const std::vector<Tensor> expected = problem.solve(unrolled);
  nn::move_to(problem, test_device());
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    const std::vector<Tensor> actual = problem.solve();
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const double scale = expected[i].numel() > 0 ? max(abs(expected[i])).item() : 0;
      EXPECT_TRUE(is_close(actual[i], expected[i], {.absolute = 1e-6 + 1e-5 * scale}))
          << "result " << i << ", " << to_string(set);
    }
    if (test_device().is_cuda()) break;
  }
}

TEST_P(LstmCase, RepeatsItsBitsAtAnyThreadCountAndInAReplay) {
  set_deterministic(true);
  Problem problem(GetParam());
  nn::move_to(problem, test_device());
  set_num_threads(1);
  const std::vector<Tensor> expected = problem.solve();

  set_num_threads(3);
  auto step = compile([&] { return problem.solve(); });
  step();
  step();
  const std::vector<Tensor> replayed = step();
  EXPECT_EQ(step.stats().replays, 1);
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(same_bits(replayed[i], expected[i])) << i;
}

INSTANTIATE_TEST_SUITE_P(, LstmCase, testing::ValuesIn(kCases),
                         [](const testing::TestParamInfo<Case>& row) { return row.param.name; });

TEST(Lstm, TrainsAsPyTorchsDoes) {
  const PyTorchFixture fixture("lstm");
  for (const Mode mode : {Mode::eager, Mode::compiled}) {
    Lstm lstm(5, 6, {.num_layers = 2, .batch_first = true, .bidirectional = true});
    fixture.initialize(lstm);
    nn::Sgd sgd(lstm, {.lr = 0.5});
    fixture.expect_training("sgd", lstm, mode, [&](Gradients& gradients) {
      const auto [output, state] =
          lstm(fixture["x"], {{fixture["h0"], fixture["c0"]}, fixture["lengths"]});
      Tensor loss = mse_loss(output, fixture["target"]) +
                    mean(state.h * fixture["c0"] + state.c * fixture["h0"]);
      gradients = backward(loss);
      sgd.update(gradients);
      return loss;
    });
  }
}

TEST(Lstm, DifferentiatesInEvaluationModeAndASecondTime) {
  Lstm lstm = make(1, 1);
  for (const auto& [name, parameter] : nn::parameters(lstm))
    assign(parameter, name.starts_with("bias") ? 0 : 0.5);
  const EvalMode evaluation;
  const Tensor x = track(filled({2, 1, 1}, 1));
  const Tensor y = lstm(x).output;
  EXPECT_TRUE(is_close(y, {0.174270, 0.309059}));
  EXPECT_TRUE(is_close(backward(sum(y), {.retain_graph = true})[x], {0.343598, 0.216016}));
  const Gradients second = backward(sum(y));
  EXPECT_TRUE(is_close(second[x], {0.343598, 0.216016}));
  EXPECT_TRUE(throws([&] { std::ignore = backward(sum(y)); }, {"already passed through", "lstm"}));

  const auto twice = [&] {
    const Tensor output = lstm(x).output;
    const Tensor first = backward(sum(output), {.retain_graph = true})[x];
    return std::pair(output, stack({first, backward(sum(output))[x]}));
  };
  for (const auto& [output, gradients] : eager_and_replayed(twice)) {
    EXPECT_TRUE(is_close(output, {0.174270, 0.309059}));
    EXPECT_TRUE(is_close(gradients, {0.343598, 0.216016, 0.343598, 0.216016}));
  }

  const NoGrad no_gradient;
  EXPECT_TRUE(is_close(lstm(x).output, {0.174270, 0.309059}));
}

TEST(Lstm, HasAccurateGatesOnTheCpuAtEveryMagnitude) {
  const Lstm lstm(1, 1, {.bias = false});
  assign(lstm.weights().weight_ih, 1);
  const Tensor magnitudes = exp(arange(-120, 40) / 4.0);
  const Tensor x = cat({magnitudes, -magnitudes, tensor({0.f, kInf, -kInf, kNan})});
  const Tensor c = sigmoid(x) * tanh(x);
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    const LstmResult result = lstm(reshape(x, {1, -1, 1}));
    constexpr Tolerance kTolerance{.relative = 1e-6, .absolute = 1e-37};
    EXPECT_TRUE(is_close(reshape(result.state.c, {-1}), c, kTolerance)) << to_string(set);
    EXPECT_TRUE(is_close(reshape(result.output, {-1}), sigmoid(x) * tanh(c), kTolerance))
        << to_string(set);
  }
}

TEST(Lstm, NeverReadsPadding) {
  const Lstm lstm = make(1, 3, {.bidirectional = true});
  const auto gradients = [&](float padding) {
    const Tensor x = floats({1, 2, 3, padding, padding, padding}, {3, 2, 1});
    return backward(sum(lstm(x, {.lengths = int64s({2, 1})}).output));
  };
  const Gradients actual = gradients(kNan), expected = gradients(7);
  for (const auto& [name, parameter] : nn::parameters(lstm)) {
    EXPECT_TRUE(is_close(actual[parameter], expected[parameter])) << name;
  }
}

TEST(Lstm, DropsOutBetweenLayersInTrainingAlone) {
  const Lstm lstm = make(2, 3, {.num_layers = 2, .dropout = 1});
  const Tensor a = noise({2, 2, 2}), b = noise({2, 2, 2});
  EXPECT_TRUE(same_bits(lstm(a).output, lstm(b).output));
  EXPECT_TRUE(all(lstm(a).output != 0).item<bool>());
  const EvalMode evaluation;
  EXPECT_TRUE(all(lstm(a).output != lstm(b).output).item<bool>());
}

TEST(Lstm, TakesNoStepsAndNoRows) {
  const Lstm lstm = make(2, 3);
  const nn::LstmState initial{noise({1, 4, 3}), noise({1, 4, 3})};
  const LstmResult no_steps = lstm(counting({0, 4, 2}), {initial});
  EXPECT_EQ(no_steps.output.shape(), Shape(0, 4, 3));
  EXPECT_TRUE(same_bits(no_steps.state.c, initial.c));

  const Tensor no_rows = lstm(counting({5, 0, 2})).output;
  EXPECT_EQ(no_rows.shape(), Shape(5, 0, 3));
  EXPECT_TRUE(same_bits(backward(sum(no_rows))[lstm.weights().weight_hh], zeros({12, 3})));
}

TEST(Lstm, NamesWhatDoesNotFit) {
  const Lstm lstm = make(2, 3);
  const Tensor x = counting({5, 4, 2});
  EXPECT_TRUE(throws([&] { lstm(x[0]); }, {"Lstm", "[4, 2]", "[steps, batch, features]"}));
  EXPECT_TRUE(throws([&] { lstm(x, {.constant = counting({4, 1})}); },
                     {"2 features and 1 more", "input size is 2"}));
  EXPECT_TRUE(throws([&] { lstm(x, {{.h = counting({1, 4, 3})}}); }, {"the initial c"}));
  EXPECT_TRUE(throws([&] { lstm(x, {{counting({4, 3}), counting({4, 3})}}); },
                     {"the initial h", "[1, 4, 3]"}));
  EXPECT_TRUE(throws([&] { lstm(x, {.lengths = int64s({5})}); }, {"the lengths", "[4]"}));
  EXPECT_TRUE(throws([&] { lstm(x, {.lengths = int64s({5, 6, 1, 1})}).output.to_vector(); },
                     {"lstm", "6"}));
  EXPECT_TRUE(throws([&] { lstm.weights(0, true); }, {"no reverse layer 0"}));
  EXPECT_TRUE(throws([] { Lstm(2, 0); }, {"hidden size 0"}));
}

}  // namespace
}  // namespace reprise::test
