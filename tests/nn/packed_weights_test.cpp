// A plan on the CPU keeps packed copies of weights that it only reads. They must follow each
// change.
#include <functional>
#include <vector>

#include "reprise/core/wrap.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

/// One layer of each kind that packs.
struct Served {
  nn::Conv2d conv{32, 32, 3, {.padding = 1}};
  nn::Linear mix{144, 200};
  nn::Lstm lstm{200, 48};
  REPRISE_FIELDS(conv, mix, lstm)

  static Tensor input() { return randn({1, 32, 12, 12}); }
  Tensor operator()(const Tensor& x) const { return lstm(mix(flatten(conv(x), 2))).output; }
};

using Predict = std::function<Tensor(const Tensor&)>;

class Server {
 public:
  explicit Server(const Served& model, const CompileOptions& options = {})
      : eager_([&model](const Tensor& x) {
          const NoGrad no_grad;
          return model(x);
        }),
        compiled_(eager_, options) {}

  /// Enough calls to record, to replay, to pack and to use what was packed.
  void expect_eager_bits(int calls = 5) {
    for (int call = 0; call < calls; ++call) {
      const Tensor x = Served::input();
      EXPECT_TRUE(same_bits(compiled_(x), eager_(x))) << "call " << call;
    }
    EXPECT_EQ(compiled_.stats().why_eager, "");
  }

  /// Those beyond the plan's temporaries.
  std::size_t bytes_taken_by(int calls) {
    const std::size_t before = memory_stats().in_use_bytes - compiled_.stats().arena_bytes;
    expect_eager_bits(calls);
    return memory_stats().in_use_bytes - compiled_.stats().arena_bytes - before;
  }

 private:
  Predict eager_;
  Compiled<Predict> compiled_;
};

TEST(PackedWeights, ChangeNoBitAndAreSharedByPlans) {
  for (const InstructionSet set : supported_instruction_sets()) {
    set_instruction_set(set);
    const Served model;
    Server first(model), second(model);
    const std::size_t packed = first.bytes_taken_by(5);
    EXPECT_GT(packed, sizeof(float) * 4 * 48 * 248);
    EXPECT_LT(second.bytes_taken_by(5), packed / 8);
  }
}

TEST(PackedWeights, FollowEveryKindOfWrite) {
  for (const bool assume_static : {false, true}) {
    Served model;
    Server server(model, {.assume_static = assume_static});
    server.expect_eager_bits();

    for (const auto& [name, weight] : nn::parameters(model)) {
      SCOPED_TRACE(name);
      assign(weight.value()[3], 0.25);
      server.expect_eager_bits(3);
    }
    nn::load_state_dict(model, nn::state_dict(Served()));
    server.expect_eager_bits(3);

    nn::Sgd sgd(model, {.lr = 0.1});
    auto train = compile([&](const Tensor& x) { sgd.update(backward(sum(model(x)))); },
                         {.assume_static = assume_static});
    for (int step = 0; step < 5; ++step) {
      train(Served::input());
      server.expect_eager_bits(3);
    }

    const std::span<float> held = model.mix.weight.value().span<float>();
    server.expect_eager_bits(3);
    held[0] = 9;
    server.expect_eager_bits(1);
  }
}

TEST(PackedWeights, AreNotKeptOfMemoryThatOthersOwn) {
  std::vector<float> memory(200UL * 144, 0.01f);
  Served model;
  model.mix.weight = Parameter(wrap(memory.data(), {200, 144}));
  Server server(model);
  server.expect_eager_bits();
  memory[0] = 9;
  server.expect_eager_bits(1);
}

}  // namespace
}  // namespace reprise::test
