// Every rank runs these tests, which hold for any number of ranks.
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <map>
#include <thread>
#include <tuple>

#include "reprise/distributed/distributed.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

#define SKIP_ALONE() \
  if (ranks == 1) GTEST_SKIP() << "It needs mpirun."

namespace reprise::test {
namespace {

struct Mlp {
  nn::Linear hidden{5, 8}, output{8, 3};
  Buffer seen = zeros({2}, {.dtype = DType::int64});
  REPRISE_FIELDS(hidden, output, seen)

  Tensor operator()(const Tensor& x) const { return output(tanh(hidden(x))); }
};
constexpr std::int64_t kWeights = 5 * 8 + 8 * 3;
constexpr std::int64_t kBiases = 8 + 3;

class Ranks : public testing::Test {
 protected:
  Mlp model_from(std::uint64_t seed) const {
    manual_seed(seed);
    Mlp model;
    nn::move_to(model, device);
    return model;
  }

  Gradients gradients_of(const Mlp& model, const BackwardOptions& options = {}) const {
    return backward(sum(model(ones({2, 5}, {.device = device}))), options);
  }

  /// Trains `shared` on this rank's part of each batch, and `alone` on the whole. Rank r has r + 1
  /// rows, and rank 0 now and then more, so that it records plans while the others replay.
  void expect_same_training(Mlp& shared, Mlp& alone,
                            const distributed::GradientOptions& options = {}) const {
    nn::Sgd sgd(shared, {.lr = 0.1, .momentum = 0.9});
    nn::Sgd reference(alone, {.lr = 0.1, .momentum = 0.9});
    auto step = compile([&](const Tensor& x, const Tensor& y) {
      const Tensor loss = mse_loss(shared(x), y);
      Gradients gradients = backward(loss);
      group.average(gradients, x.size(0), options);
      sgd.update(gradients);
      return group.average(loss, x.size(0));
    });
    for (const int extra : {0, 0, 0, 0, 2, 0, 2, 2, 0}) {
      const Tensor x = randn({ranks * (ranks + 1) / 2 + extra, 5}, {.device = device});
      const Tensor y = randn({x.size(0), 3}, {.device = device});
      const int begin = rank == 0 ? 0 : rank * (rank + 1) / 2 + extra;
      const int end = (rank + 1) * (rank + 2) / 2 + extra;
      const Tensor loss = mse_loss(alone(x), y);
      reference.update(backward(loss));
      EXPECT_TRUE(
          is_close(step(clone(slice(x, 0, begin, end)), clone(slice(y, 0, begin, end))), loss));
    }
    EXPECT_EQ(step.stats().replays, rank == 0 ? 5 : 7);
    const TensorMap expected = nn::state_dict(alone);
    for (const auto& [name, value] : nn::state_dict(shared)) {
      EXPECT_TRUE(is_close(value, expected.at(name))) << name;
      EXPECT_TRUE(same_bits(value, group.broadcast(value))) << name;
    }
  }

  std::int64_t bytes_to_average(Gradients& gradients,
                                const distributed::GradientOptions& options = {}) const {
    const std::int64_t before = group.bytes_exchanged();
    group.average(gradients, 1, options);
    return group.bytes_exchanged() - before;
  }

  distributed::Group group = distributed::world();
  const int rank = group.rank();
  const int ranks = group.size();
  const bool is_last = rank == ranks - 1;
  const Device device = test_device().is_cuda() ? group.best_device() : Device::cpu();
};

TEST_F(Ranks, AllReduceCombinesEveryRanksTensorAndLeavesItAlone) {
  const double n = ranks;
  for (const DType dtype : {DType::float32, DType::int32, DType::int64}) {
    const Tensor x =
        transpose(reshape(tensor({rank, -rank, 1, 0}), {2, 2}).to(dtype).to(device), 0, 1);
    EXPECT_TRUE(holds(group.all_reduce(x), {n * (n - 1) / 2, n, -n * (n - 1) / 2, 0}));
    EXPECT_TRUE(holds(group.all_reduce(x, Aggregate::min), {0, 1, 1 - n, 0}));
    EXPECT_TRUE(holds(group.all_reduce(x, Aggregate::max), {n - 1, 1, 0, 0}));
    EXPECT_TRUE(is_close(group.all_reduce(x, Aggregate::mean), {(n - 1) / 2, 1, (1 - n) / 2, 0}));
    EXPECT_TRUE(holds(x, {1.0 * rank, 1, -1.0 * rank, 0}));
  }
  EXPECT_EQ(group.all_reduce(zeros({0, 3}, {.device = device})).shape(), (Shape{0, 3}));
}

TEST_F(Ranks, MostlyZerosAreSummedWhereverTheOtherNumbersLie) {
  for (const std::int64_t size : {16, 17, 1000, 40'007}) {
    const Tensor places = arange(size, {.device = device});
    const auto numbers_of = [&](std::int64_t of_rank) {
      const Tensor is_set = (places >= size - of_rank) + (places < 20 * of_rank) +
                            (places > 900 + 15'000 * of_rank) * (places < 16'000 * (of_rank + 1));
      return where(is_set > 0, places + 1, 0).to(DType::float32);
    };
    Tensor expected = numbers_of(0);
    for (int other = 1; other < ranks; ++other) expected = expected + numbers_of(other);
    EXPECT_TRUE(same_bits(group.all_reduce(numbers_of(rank)), expected)) << size;
  }
}

TEST_F(Ranks, NumbersOnTheHostKeepDoublePrecision) {
  EXPECT_EQ(group.all_reduce(0x1p40 + 1), ranks * (0x1p40 + 1));
  EXPECT_EQ(group.all_reduce({1.0 * rank, 2}, Aggregate::mean),
            (std::vector{(ranks - 1) / 2., 2.}));
}

TEST_F(Ranks, BroadcastGivesTheRootsTensor) {
  const Tensor flags = tensor({is_last, !is_last, true}).to(device);
  EXPECT_TRUE(holds(group.broadcast(flags, ranks - 1), {1, 0, 1}));
}

TEST_F(Ranks, BroadcastingAModelReplacesWeightsBuffersAndMasks) {
  Mlp model = model_from(rank);
  assign(model.seen, 7 + rank);
  if (rank < 2) nn::prune(model, rank == 0 ? 0.25 : 0.5);
  if (rank == 0) nn::to_sparse(model, {.always = true});
  group.broadcast_model(model);

  Mlp expected = model_from(0);
  nn::prune(expected, 0.25);
  EXPECT_TRUE(holds(model.seen.value(), {7, 7}));
  EXPECT_TRUE(same_bits(nn::mask_of(model.hidden.weight), nn::mask_of(expected.hidden.weight)));
  const Tensor x = ones({1, 5}, {.device = device});
  EXPECT_TRUE(is_close(model(x), expected(x)));
}

TEST_F(Ranks, UnevenBatchesTrainAsTheirUnionDoes) {
  for (const std::size_t bucket_bytes : {std::size_t{1} << 20, std::size_t{130}, std::size_t{0}}) {
    Mlp shared = model_from(rank);
    group.broadcast_model(shared);
    Mlp alone = model_from(0);
    expect_same_training(shared, alone, {.bucket_bytes = bucket_bytes});
  }
}

TEST_F(Ranks, AReplayStartsABucketBeforeTheBackwardPassEnds) {
  SKIP_ALONE();
  if (device.is_cuda()) GTEST_SKIP() << "A GPU's timeline has the same order.";
  const Mlp model = model_from(0);
  auto step = compile([&] {
    Gradients gradients = gradients_of(model);
    group.average(gradients, 1, {.bucket_bytes = 130});
    return gradients[model.hidden.weight];
  });
  const Tensor eager = step();
  step();
  const Profiler profiler({.warmup_steps = 0});
  EXPECT_TRUE(same_bits(step(), eager));
  std::vector<std::string> order;
  for (const TimelineSpan& span : profiler.profile().timeline) order.push_back(span.name);
  const auto is_product = [](const std::string& name) { return name.starts_with("linear"); };
  const auto last_product = std::find_if(order.rbegin(), order.rend(), is_product).base();
  EXPECT_NE(std::find(order.begin(), last_product, "wait_for_ranks"), last_product);
  EXPECT_GE(std::count(order.begin(), last_product, "average"), 1);
}

TEST_F(Ranks, ANormThatIsDeclaredLastHoldsNoBucketBack) {
  SKIP_ALONE();
  if (device.is_cuda()) GTEST_SKIP() << "A GPU's timeline has the same order.";
  const Mlp model = model_from(0);
  const nn::LayerNorm norm(5);
  const Tensor x = randn({2, 5});
  auto step = compile([&] {
    Gradients gradients = backward(sum(model(norm(x))));
    group.average(gradients, 1, {.bucket_bytes = 0});
  });
  step();
  step();
  const Profiler profiler({.warmup_steps = 0});
  step();
  int before_norm = 0;
  for (const TimelineSpan& span : profiler.profile().timeline) {
    if (span.name == "layer_norm" && span.category == "backward") break;
    before_norm += span.name == "average" ? 1 : 0;
  }
  EXPECT_EQ(before_norm, 4 + 2) << "Four buckets are filled, and the two weights' have started.";
}

TEST_F(Ranks, InBf16GradientsTravelInHalfTheBytesAndArriveAsFloat32) {
  SKIP_ALONE();
  const Parameter w = ones({3}, {.device = device});
  Gradients gradients =
      backward(sum(w * tensor({1.001F, -2.F, 4.F * static_cast<float>(rank)}).to(device)));
  const PrecisionScope scope(Precision::bf16);
  const std::int64_t before = group.bytes_exchanged();
  group.sum(gradients);
  EXPECT_EQ(group.bytes_exchanged() - before, 4 + 3 * 2);
  EXPECT_TRUE(same_bits(
      gradients[w],
      tensor({ranks, -2 * ranks, 2 * ranks * (ranks - 1)}).to(DType::float32).to(device)));
}

TEST_F(Ranks, AReplayThatThrowsBetweenBucketsStillTellsTheOthersWhy) {
  SKIP_ALONE();
  if (device.is_cuda()) GTEST_SKIP() << "On a GPU a bad index throws later.";
  const Mlp model = model_from(0);
  auto step = compile([&](const Tensor& row) {
    Gradients gradients = gradients_of(model);
    const Tensor picked = index_select(gradients[model.hidden.weight].detach(), 0, row);
    group.average(gradients, 1, {.bucket_bytes = 0});
    return group.average(picked, 1);
  });
  for (int i = 0; i < 3; ++i) step(tensor({0}));
  const auto last_step = [&] { step(tensor({is_last ? 99 : 0})); };
  EXPECT_TRUE(throws(last_step, {is_last ? "99" : "a bad row"}));
  if (is_last) {
    EXPECT_TRUE(group.leave("a bad row"));
  }
}

TEST_F(Ranks, APrunedModelTrainsInEitherFormOnAnyRank) {
  Mlp shared = model_from(0);
  Mlp alone = model_from(0);
  nn::prune(shared, 0.25);
  nn::prune(alone, 0.25);
  if (is_last) nn::to_sparse(shared, {.always = true});
  expect_same_training(shared, alone);
}

TEST_F(Ranks, APrunedModelSendsOnlyItsKeptEntries) {
  SKIP_ALONE();
  Mlp model = model_from(0);
  Gradients whole = gradients_of(model);
  EXPECT_EQ(bytes_to_average(whole), 4 * (1 + kWeights + kBiases));
  nn::prune(model, 0.25);
  Gradients kept = gradients_of(model);
  EXPECT_EQ(bytes_to_average(kept), 4 * (1 + kWeights / 4 + kBiases));

  Gradients dense = gradients_of(model, {.dense_gradients = true});
  const Tensor unmasked = dense.unmasked(model.output.weight);
  EXPECT_EQ(bytes_to_average(dense, {.dense_gradients = true}), 4 * (1 + kWeights + kBiases));
  EXPECT_TRUE(is_close(dense.unmasked(model.output.weight), unmasked));
}

TEST_F(Ranks, ASumAddsParametersGradientsAndLeavesAnInputsAlone) {
  const Parameter w = ones({2}, {.device = device});
  const Tensor x = track(full({2}, rank + 1.0, {.device = device}));
  Gradients gradients = backward(sum(w * x));
  group.sum(gradients);
  const double total = ranks * (ranks + 1) / 2.0;
  EXPECT_TRUE(holds(gradients[w], {total, total}));
  EXPECT_TRUE(holds(gradients[x], {1, 1}));
}

TEST_F(Ranks, ARankOfWeightZeroCountsForNothing) {
  SKIP_ALONE();
  const Parameter w = ones({1}, {.device = device});
  Gradients gradients = backward(sum(w * (is_last ? 3 : 100)));
  const Tensor weight = tensor(is_last ? 5 : 0).to(device);
  group.average(gradients, weight);
  EXPECT_TRUE(holds(gradients[w], {3}));
  EXPECT_TRUE(holds(group.average(tensor(is_last ? 3 : NAN).to(device), weight), {3}));
  group.average(gradients, 0);
  EXPECT_TRUE(holds(gradients[w], {0}));
}

TEST_F(Ranks, APlanKeepsAnExchangeThatItsOwnRankNeverReads) {
  auto step = compile(
      [&](const Tensor& x) {
        const Tensor total = group.all_reduce(x);
        return is_last ? total : x + 0;
      },
      {.enabled = !is_last});
  for (int i = 0; i < 5; ++i) {
    EXPECT_TRUE(holds(step(tensor(1.f * i).to(device)), {1.0 * i * (is_last ? ranks : 1)}));
  }
}

TEST_F(Ranks, TheProfileTellsWaitingFromSending) {
  SKIP_ALONE();
  const Mlp model = model_from(0);
  auto step = compile([&] {
    Gradients gradients = gradients_of(model);
    group.average(gradients, 1);
  });
  const Profiler profiler;
  for (int i = 0; i < 6; ++i) {
    std::ignore = group.all_reduce(1);
    step();
  }
  const Profile profile = profiler.profile();
  std::map<std::string, double> bytes;
  for (const OpProfile& op : profile.ops) {
    if (op.kernel.starts_with("collective"))
      bytes[op.op] += op.bytes / static_cast<double>(profile.steps);
  }
  EXPECT_EQ(bytes, (std::map<std::string, double>{{"wait_for_ranks", 8 + 4},
                                                  {"average", 4 * (kWeights + kBiases)}}));
}

TEST_F(Ranks, DifferentCallsThrowOnEveryRankAndEndTheGroup) {
  SKIP_ALONE();
  const Tensor x = zeros({is_last ? 3 : 2}, {.device = device});
  EXPECT_TRUE(throws([&] { std::ignore = group.all_reduce(x); },
                     {"rank 0 calls all_reduce on 2 numbers", "all_reduce on 3 numbers"}));
  EXPECT_TRUE(throws([&] { group.barrier(); }, {"barrier", "same calls"}));
}

TEST_F(Ranks, DifferentMasksThrowOnEveryRank) {
  SKIP_ALONE();
  Mlp model = model_from(rank);
  nn::prune(model, 0.25, {.scope = nn::PruneScope::per_layer});
  Gradients gradients = gradients_of(model);
  EXPECT_TRUE(throws([&] { group.average(gradients, 1); }, {"ranks 0 and 1", "masks"}));
}

TEST_F(Ranks, ARankThatFailsEndsTheOthersStepWithItsReason) {
  SKIP_ALONE();
  const Tensor x = ones({2}, {.device = device});
  auto step = compile([&] { return group.all_reduce(x); });
  for (int i = 0; i < 3; ++i) step();
  if (is_last) {
    EXPECT_TRUE(group.leave("the disk is full"));
  } else {
    EXPECT_TRUE(throws(std::ref(step), {"rank " + std::to_string(ranks - 1), "the disk is full"}));
  }
}

TEST_F(Ranks, ARankThatFinishesEarlyDoesNotHangTheOthers) {
  SKIP_ALONE();
  if (is_last) return;
  EXPECT_TRUE(throws([&] { group.barrier(); }, {"has already finished", "same number of steps"}));
}

TEST_F(Ranks, AWaitNamesWhoIsMissingAndLastsWhileThatOneReportsProgress) {
  SKIP_ALONE();
  if (device.is_cuda()) GTEST_SKIP() << "It happens on the host.";
  std::vector<int> missing;
  const auto note = [&](const distributed::Stall& stall) {
    missing = stall.ranks;
    return true;
  };
  const distributed::Group watched = distributed::world({.on_stall = note});
  for (const bool reports : {true, false}) {
    for (int tick = 0; is_last && tick < 35; ++tick) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      if (reports) watched.report_progress();
    }
    watched.barrier();
    EXPECT_EQ(missing, reports || is_last ? std::vector<int>() : std::vector{ranks - 1});
  }
}

TEST_F(Ranks, TwoRanksOnOneGpuAreRefused) {
  SKIP_ALONE();
  REPRISE_SKIP_WITHOUT_GPU();
  EXPECT_TRUE(
      throws([&] { std::ignore = group.all_reduce(zeros({1}, {.device = Device::cuda(0)})); },
             {"ncclCommInitRank", "a GPU of its own"}));
}

TEST_F(Ranks, BadArgumentsAreNamedBeforeAnythingIsSent) {
  const Tensor x = zeros({2});
  Gradients none;
  EXPECT_TRUE(throws([&] { std::ignore = group.broadcast(x, ranks); }, {"broadcast", "root"}));
  EXPECT_TRUE(throws([&] { std::ignore = group.all_reduce(x > 0); }, {"all_reduce", "bool"}));
  EXPECT_TRUE(throws([&] { group.average(none, -1); }, {"average", "-1"}));
  EXPECT_TRUE(throws([&] { group.average(none, x); }, {"average", "the weight", "[2]"}));
  auto step = compile([&] { group.barrier(); });
  EXPECT_TRUE(throws(std::ref(step), {"barrier", "compiled step"}));
  EXPECT_EQ(group.bytes_exchanged(), 0);
}

// A group that has given up cannot end in order, so CTest runs this in a job of its own.
TEST(NcclNetwork, ThatStallsOrFailsThrowsBeforeAnythingReadsTheResult) {
  if (!is_emulated() || std::getenv("REPRISE_EMULATED_NCCL") == nullptr) {
    GTEST_SKIP() << "It needs mpirun, and a fault of the double.";
  }
  const distributed::Group group = distributed::world({.rank_timeout = std::chrono::seconds(2)});
  const Tensor x = ones({2}, {.device = group.best_device()});
  const bool stalls = std::string_view(std::getenv("REPRISE_EMULATED_NCCL")) == "stalls";
  EXPECT_TRUE(throws([&] { assign(x, group.all_reduce(x)); },
                     {"all_reduce", stalls ? "gave up after" : "a transfer failed"}));
  EXPECT_TRUE(holds(x, {1, 1}));
}

}  // namespace
}  // namespace reprise::test
