// On the CPU a plan runs chains of element-wise ops tile by tile. It must change no bit.
#include <functional>

#include "reprise/kernels/settings.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using Tensors = std::vector<Tensor>;
using FusedStep = std::function<Tensors(const Tensor&)>;

/// Several tiles, of which the last is short, and rows that straddle them.
constexpr std::int64_t kRows = 131;
constexpr std::int64_t kColumns = 67;

/// Checks replays against the step itself, each on new data.
CompileStats replay(const FusedStep& step, const Shape& shape = {kRows, kColumns}) {
  auto compiled = compile(step);
  for (int call = 0; call < 4; ++call) {
    const Tensor x = randn(shape);
    const Tensors expected = step(x);
    const Tensors actual = compiled(x);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_bits(actual.at(i), expected[i])) << "call " << call << ", result " << i;
    }
  }
  EXPECT_EQ(compiled.stats().replays, 2);
  return compiled.stats();
}

TEST(Fusion, AChainIsOneLaunchAndItsIntermediatesTakeNoMemory) {
  const Tensor row = randn({kColumns});
  const Tensor column = randn({kRows, 1});
  const CompileStats stats = replay([&](const Tensor& x) {
    const Tensor z = x * row + column;
    return Tensors{where(z > 0, z * tanh(softplus(z)), 0.5 - x)};
  });
  EXPECT_EQ(stats.launches, 1);
  EXPECT_EQ(stats.dropped_launches, 0);
  EXPECT_LT(stats.arena_bytes, kRows * kColumns);
}

TEST(Fusion, AnIntermediateThatIsReadElsewhereIsStillWritten) {
  const CompileStats stats = replay([](const Tensor& x) {
    const Tensor returned = exp(x);
    const Tensor summed = returned + 1;
    return Tensors{returned, sum(summed, 0), log(summed)};
  });
  EXPECT_EQ(stats.launches, 2);  // The logarithm passes the sum.
}

TEST(Fusion, AChainEndsWhereAnElementNeedsOthers) {
  const auto launches_with = [](const std::function<Tensor(const Tensor&)>& view) {
    return replay([&](const Tensor& x) { return Tensors{x + view(exp(x))}; }, {96, 96}).launches;
  };
  EXPECT_EQ(launches_with([](const Tensor& y) { return reshape(flatten(y), y.shape()); }), 1);
  EXPECT_EQ(launches_with([](const Tensor& y) { return transpose(y); }), 2);
  EXPECT_EQ(launches_with([](const Tensor& y) { return y[95]; }), 2);
}

TEST(Fusion, AnOpDoesNotPassAWriteToWhatItReads) {
  const Tensor state = zeros({kRows, kColumns});
  replay([&](const Tensor& x) {
    assign(state, x);
    const Tensor before = state * 2;
    assign(state, 1);
    return Tensors{before + state};
  });
}

TEST(Fusion, AShiftedWriteIntoATemporaryKeepsItsPlace) {
  replay([](const Tensor& x) {
    const Tensor y = flatten(x * 2);
    const Tensor head = slice(y, 0, 0, -1) + 1;
    assign(slice(y, 0, 1), head);
    return Tensors{y};
  });
}

TEST(Fusion, MoreLiveValuesThanSlotsAndWideOnesGoThroughMemory) {
  const CompileStats stats = replay([](const Tensor& x) {
    Tensors terms;
    for (int i = 0; i < 20; ++i) terms.push_back(x * i);
    Tensor total = (x * 100).to(DType::int64) + 1;
    for (const Tensor& term : terms) total = total + term;
    return Tensors{total};
  });
  EXPECT_EQ(stats.launches, 1);
}

TEST(Fusion, AChainMayWriteManyResults) {
  const CompileStats stats = replay([](const Tensor& x) {
    Tensors results;
    for (int i = 0; i < 40; ++i) results.push_back(x + i);
    return results;
  });
  EXPECT_EQ(stats.launches, 1);
}

TEST(Fusion, ASumEndsAChainWhoseResultThenTakesNoMemory) {
  const Shape shape{1201, 233};
  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    for (const auto& total : std::initializer_list<Tensor (*)(const Tensor&)>{
             [](const Tensor& y) { return sum(y); }, [](const Tensor& y) { return mean(y, 0); },
             [](const Tensor& y) { return sum(y, 1); }}) {
      const CompileStats stats =
          replay([&](const Tensor& x) { return Tensors{total(square(x - 1))}; }, shape);
      EXPECT_EQ(stats.launches, 1);
      EXPECT_LT(stats.arena_bytes, shape.product());
      const auto keeps_both = [&](const Tensor& x) {
        const Tensor y = tanh(x);
        return Tensors{y, total(y)};
      };
      EXPECT_EQ(replay(keeps_both, shape).launches, 1);
    }
  }
}

TEST(Fusion, DropoutJoinsAChainAndDrawsTheSameMask) {
  const CompileStats stats = replay([](const Tensor& x) {
    manual_seed(7);
    return Tensors{dropout(exp(x), 0.4) + x};
  });
  EXPECT_EQ(stats.launches, 1);
}

TEST(Fusion, GradientsAreTheSameOnAnyNumberOfThreads) {
  const Parameter scale = randn({kColumns});
  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    replay([&](const Tensor& input) {
      const Tensor x = track(input);
      const Tensor gate = sigmoid(x * scale);
      const Gradients gradients = backward(sum((1 - gate) * tanh(x) + gate * x));
      return Tensors{gradients[x], gradients[scale]};
    });
  }
}

TEST(Fusion, TheProfileNamesAChainByItsOpsAndCountsOnlyTheBytesThatReachMemory) {
  const Tensor x = randn({kRows, kColumns});
  auto step = compile([&] { return tanh(exp(x) * x); });
  const Profiler profiler;
  for (int i = 0; i < 4; ++i) step();
  const OpProfile chain = profiler.profile().ops.at(0);
  EXPECT_EQ(chain.op, "exp+multiply+tanh");
  EXPECT_EQ(chain.kernel, "fused_elementwise");
  EXPECT_EQ(chain.bytes, kRows * kColumns * 2 * 4);
}

}  // namespace
}  // namespace reprise::test
