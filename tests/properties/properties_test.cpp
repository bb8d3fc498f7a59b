// docs/internals/testing.md describes these properties.
#include <fmt/format.h>

#include <cmath>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "properties/choices.h"
#include "properties/host_state.h"
#include "properties/program.h"
#include "reprise/kernels/settings.h"
#include "reprise/nn/optimizer.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;
using Role = Input::Role;

constexpr int kCalls = 5;  // Two recordings and three replays.
constexpr int kCallsWithHostState = 16;

/// On the CPU, enough elements for several tiles and threads.
std::int64_t large() { return is_emulated() ? 1000 : 50000; }

/// Builds a program and checks it. A failure of either comes with its listing.
template <class Build, class Check>
AssertionResult check_program(const Build& build, const Check& check) {
  Program program;
  try {
    build(program);
    set_num_threads(program.threads);
    const AssertionResult result = check(program);
    return result ? result : AssertionFailure() << program.listing() << result.message();
  } catch (const std::exception& error) {
    return AssertionFailure() << program.listing() << "It threw: " << error.what();
  }
}

// Single ops.

double converted(double value, DType dtype) {
  if (is_floating(dtype)) return value;
  if (dtype == DType::boolean) return value != 0;
  const auto whole = static_cast<std::int64_t>(value);
  return static_cast<double>(dtype == DType::uint8 ? whole & 255 : whole);
}

/// The operands of a program's one op.
struct Operands {
  explicit Operands(const Program& program) {
    for (const int value : program.statements.back().operands) {
      const std::optional<Input>& input = program.statements[value].input;
      if (!input) throw std::logic_error("an operand of a single op is not an input");
      Generator generator(value);
      const Tensor memory = input->draw_memory(generator);
      tensors.push_back(input->view_of(on_device(memory)));
      arrays.push_back(input->view_of(Array{memory.shape(), memory.to_vector<double>()}));
    }
  }

  Tensors tensors;
  Arrays arrays;
};

AssertionResult matches_reference(const Statement& op, const Operands& operands) {
  const Tensor y = op.run(operands.tensors);
  Array expected = op.reference(operands.arrays);
  if (y.shape() != expected.shape || y.dtype() != op.dtype) {
    return AssertionFailure() << "The result is " << y.dtype() << ' ' << y.shape() << ", expected "
                              << op.dtype << ' ' << expected.shape;
  }
  for (double& value : expected.values) value = converted(value, op.dtype);
  // The errors in a sum of equal terms, as along a broadcast axis, do not cancel.
  const auto roundings = static_cast<double>(op.roundings);
  const Tolerance rounding{.relative = 1e-5 + 3e-8 * roundings, .absolute = 2e-6 * (1 + roundings)};
  if (op.dtype == DType::bfloat16) return is_close(y, expected.values, {1e-2, 1e-6});
  return is_close(y, expected.values, op.dtype == DType::float32 ? rounding : Tolerance{0, 0});
}

Tensors gradients_of(const Statement& op, Tensors operands) {
  for (Tensor& x : operands) x = is_floating(x.dtype()) ? track(x) : x;
  const Tensor y = op.run(operands);
  if (!y.requires_grad()) return {};
  Generator generator(0);
  const Tensor dy = randn(y.shape(), {.generator = &generator}).to(y.device());
  return backward(y, {.gradient = dy}).values();
}

/// The op table checks the gradients of contiguous operands against finite differences.
AssertionResult has_the_gradients_of_contiguous_operands(const Statement& op,
                                                         const Tensors& given) {
  Tensors plain;
  for (const Tensor& x : given) plain.push_back(clone(x.to(Device::cpu())));
  const Tensors actual = gradients_of(op, given);
  const Tensors expected = gradients_of(op, plain);
  if (actual.size() != expected.size()) return AssertionFailure() << "A gradient is missing.";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const AssertionResult close = is_close(actual[i], expected[i], {1e-4, 1e-3});
    if (!close) return AssertionFailure() << "In a gradient, " << close.message();
  }
  return AssertionSuccess();
}

void check_ops(Family family, int weight = 1) {
  for_all({.cases = weight * 150}, [&](const Rows& rows) {
    return check_program([&](Program& program) { program.add_op(family, rows[0], large()); },
                         [](const Program& program) {
                           const Statement& op = program.statements.back();
                           const Operands operands(program);
                           const AssertionResult values = matches_reference(op, operands);
                           if (!values) return values;
                           return has_the_gradients_of_contiguous_operands(op, operands.tensors);
                         });
  });
}

TEST(RandomOps, ElementWiseOpsMatchPlainLoops) { check_ops(Family::elementwise, 4); }
TEST(RandomOps, ReductionsMatchPlainLoops) { check_ops(Family::reduction, 2); }
TEST(RandomOps, SoftmaxMatchesPlainLoops) { check_ops(Family::softmax); }
TEST(RandomOps, ProductsMatchPlainLoops) { check_ops(Family::matmul); }
TEST(RandomOps, JoiningAndPaddingMatchPlainLoops) { check_ops(Family::joining); }
TEST(RandomOps, IndexingMatchesPlainLoops) { check_ops(Family::indexing); }
TEST(RandomOps, SortingMatchesPlainLoops) { check_ops(Family::sorting); }
TEST(RandomOps, ViewsMatchPlainLoops) { check_ops(Family::view); }

// Programs.

struct Observation {
  std::string name;
  Tensor value;
};
using History = std::vector<Observation>;

/// A program with state, parameters and an optimizer of its own.
class Instance {
 public:
  /// With a seed for `jitter`, whatever a device may round in its own way is moved by about as
  /// much.
  Instance(const Program& program, Device device, std::optional<int> jitter = std::nullopt)
      : program_(program), device_(device), captured_(program.statements.size()) {
    if (jitter) jitter_.emplace(*jitter);
    for (std::size_t value = 0; value < captured_.size(); ++value) {
      const std::optional<Input>& input = program.statements[value].input;
      if (!input || input->role == Role::argument) continue;
      const Tensor memory = input->draw_memory(data_).to(device);
      captured_[value] = input->view_of(memory);
      const bool is_learned = input->role == Role::parameter;
      if (is_learned) captured_[value] = model_.parameters.emplace_back(captured_[value]);
      // All the memory of a view is watched, since a stray write may land between its elements.
      watched_.push_back({fmt::format("v{}", value), is_learned ? captured_[value] : memory});
    }
    if (model_.parameters.empty()) return;
    if (program.uses_adam) {
      optimizer_ = std::make_shared<nn::Adam>(model_, nn::AdamOptions{.lr = 0.05});
    } else {
      optimizer_ = std::make_shared<nn::Sgd>(model_, nn::SgdOptions{.lr = 0.5, .momentum = 0.9});
    }
  }

  /// Makes the step's C++ differ from call to call.
  Instance& with_host_state() {
    host_.emplace();
    return *this;
  }

  History eager() {
    return observe([&](const Tensors& arguments) {
      Tensors results = step(arguments);
      for (Tensor& result : results) result = clone(result.detach());  // It may be state.
      return results;
    });
  }

  std::pair<History, CompileStats> compiled(const CompileOptions& options = {}) {
    auto replayed = compile([&](const Tensors& arguments) { return step(arguments); }, options);
    History history = observe(std::ref(replayed));
    return {std::move(history), replayed.stats()};
  }

 private:
  struct Model {
    std::vector<Parameter> parameters;
    REPRISE_FIELDS(parameters)
  };

  /// Results are kept as they come, so a later call that overwrites one is caught.
  History observe(const std::function<Tensors(const Tensors&)>& call) {
    manual_seed(0);
    History history;
    for (int number = 1; number <= (host_ ? kCallsWithHostState : kCalls); ++number) {
      Tensors results;
      try {
        results = call(draw_arguments(number));
        // State that the step has rebound to a new tensor is returned as it is, as eagerly.
        for (Tensor& result : results) result = host_ ? clone(result.detach()) : result;
      } catch (const HostState::Interrupt&) {
        history.push_back({fmt::format("The interrupt of call {}", number), tensor(number)});
      }
      auto result = results.begin();
      for (std::size_t value = 0; result != results.end(); ++value) {
        if (!program_.statements[value].is_result) continue;
        history.push_back({fmt::format("v{} of call {}", value, number), *result++});
      }
      for (const auto& [name, memory] : watched_) {
        history.push_back(
            {fmt::format("The memory of {} after call {}", name, number), clone(memory.detach())});
      }
    }
    for (const Tensor& kept : host_ ? host_->kept() : Tensors()) {
      history.push_back({fmt::format("Kept tensor {}", history.size()), kept.detach()});
    }
    return history;
  }

  /// Their alignment changes from call to call, which a plan must not depend on.
  Tensors draw_arguments(int call) {
    Tensors arguments;
    for (const Statement& statement : program_.statements) {
      if (!statement.input || statement.input->role != Role::argument) continue;
      const Tensor memory = statement.input->draw_memory(data_);
      const int shift = call / 4;
      const Tensor shifted = pad(flatten(memory), {shift, 0}).to(device_);
      arguments.push_back(
          statement.input->view_of(reshape(slice(shifted, 0, shift), memory.shape())));
    }
    return arguments;
  }

  Tensors step(const Tensors& arguments) {
    Tensors values;
    Tensors results;
    if (host_) host_->begin_call();
    auto argument = arguments.begin();
    auto parameter = model_.parameters.begin();
    for (const Statement& statement : program_.statements) {
      Tensors operands;
      for (const int operand : statement.operands) operands.push_back(values[operand]);
      if (const std::optional<Input>& input = statement.input) {
        switch (input->role) {
          case Role::argument: values.push_back(*argument++); break;
          case Role::state:
            if (host_) host_->maybe_rebind(statement, captured_[values.size()]);
            values.push_back(captured_[values.size()]);
            break;
          case Role::parameter: values.push_back(*parameter++); break;
        }
      } else if (statement.is_update) {
        const bool skips = host_ && host_->skips(statement);
        values.push_back(skips ? zeros({}, {.device = device_}) : update(operands[0]));
      } else {
        values.push_back(jittered(statement.run(operands), statement.roundings));
        if (host_) values.back() = host_->after(statement, values.back(), operands);
      }
      if (statement.is_result) results.push_back(values.back());
    }
    return results;
  }

  Tensor update(const Tensor& loss) {
    Gradients gradients = backward(loss);
    for (const Parameter& p : model_.parameters) {
      if (jitter_ && gradients.contains(p)) gradients.set(p, jittered(gradients[p], 1));
    }
    const Tensor norm = nn::clip_grad_norm(gradients, 1);
    optimizer_->update(gradients);
    return jittered(norm, 1);
  }

  Tensor jittered(const Tensor& x, std::int64_t roundings) {
    if (!jitter_ || roundings == 0 || x.dtype() != DType::float32) return x;
    const Tensor noise = randn(x.shape(), {.generator = &*jitter_});
    return x + noise * (abs(x.detach()) + 1) * (2e-7 * std::sqrt(roundings));
  }

  const Program& program_;
  Device device_;
  Generator data_{1};
  std::optional<Generator> jitter_;
  std::optional<HostState> host_;
  Tensors captured_;
  History watched_;
  Model model_;
  std::shared_ptr<nn::Optimizer> optimizer_;
};

AssertionResult same_history(const History& actual, const History& expected) {
  if (actual.size() != expected.size()) return AssertionFailure() << "An observation is missing.";
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const AssertionResult same = same_bits(actual[i].value, expected[i].value);
    if (!same) return AssertionFailure() << expected[i].name << ": " << same.message();
  }
  return AssertionSuccess();
}

AssertionResult replays_the_eager_bits(const Program& program) {
  const History expected = Instance(program, test_device()).eager();
  for (const bool is_static : {false, true}) {
    const auto [actual, stats] =
        Instance(program, test_device()).compiled({.assume_static = is_static});
    if (AssertionResult same = same_history(actual, expected); !same) {
      return same << (is_static ? " It was assumed static." : "");
    }
    if (stats.replays == kCalls - 2) continue;
    return AssertionFailure() << "Only " << stats.replays << " calls replayed. " << stats.why_eager;
  }
  return AssertionSuccess();
}

/// Whether rounding alone moves an observation: a comparison of near equals, say.
bool is_ill_conditioned(const Program& program, std::size_t observation, const Tensor& expected,
                        const Tolerance& tolerance) {
  constexpr int kAttempts = 8;
  for (int seed = 0; seed < kAttempts; ++seed) {
    const History moved = Instance(program, Device::cpu(), seed).eager();
    if (!is_close(moved[observation].value, expected, tolerance)) return true;
  }
  return false;
}

AssertionResult agrees_with_the_cpu(const Program& program) {
  constexpr Tolerance kRounding{.relative = 1e-4, .absolute = 1e-4};
  const History expected = Instance(program, Device::cpu()).eager();
  const History actual = Instance(program, test_device()).compiled().first;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const AssertionResult close = is_close(actual[i].value, expected[i].value, kRounding);
    if (close) continue;
    if (is_ill_conditioned(program, i, expected[i].value, kRounding)) {
      discard_case("The program magnifies rounding errors.");
    }
    return AssertionFailure() << expected[i].name << ": " << close.message();
  }
  return AssertionSuccess();
}

void check_programs(const Trials& trials,
                    const std::function<AssertionResult(const Program&)>& check) {
  for_all(trials, [&](const Rows& rows) {
    return check_program([&](Program& program) { program.add_ops(rows, large()); }, check);
  });
}

TEST(RandomPrograms, ReplayTheEagerBits) {
  set_deterministic(true);
  check_programs({.cases = 300, .max_rows = 32}, replays_the_eager_bits);
}

TEST(RandomPrograms, WithHostStateGiveTheEagerBits) {
  set_deterministic(true);
  std::int64_t calls = 0;
  std::int64_t replays = 0;
  check_programs({.cases = 150, .max_rows = 24}, [&](const Program& program) {
    const History expected = Instance(program, test_device()).with_host_state().eager();
    const auto [actual, stats] = Instance(program, test_device()).with_host_state().compiled();
    calls += stats.calls;
    replays += stats.replays;
    return same_history(actual, expected);
  });
  EXPECT_GT(3 * replays, calls) << "Too few calls replay for this to test plans.";
}

TEST(RandomPrograms, AgreeWithTheCpuToRounding) {
  REPRISE_SKIP_WITHOUT_GPU();
  check_programs({.cases = 300, .max_rows = 24}, agrees_with_the_cpu);
}

}  // namespace
}  // namespace reprise::test
