// What the profiler notes besides launches. As everywhere, no test depends on a time.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "reprise/core/extension.h"
#include "reprise/data/loader.h"
#include "reprise/nn/nn.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

std::int64_t calls_in(const Profile& profile, std::string_view module, bool backward) {
  std::int64_t calls = 0;
  for (const OpProfile& op : profile.ops) {
    calls += op.module == module && op.backward == backward ? op.calls : 0;
  }
  return calls;
}

Stall stall_of(const Profile& profile, Stall::Kind kind) {
  const auto found = std::ranges::find(profile.stalls, kind, &Stall::kind);
  return found != profile.stalls.end() ? *found : Stall();
}

struct Network {
  std::vector<nn::Linear> layers;
  nn::Linear head{8, 2};
  REPRISE_FIELDS(layers, head)

  Network() {
    layers.emplace_back(4, 8);
    nn::move_to(*this, test_device());
  }

  Tensor step(nn::Optimizer& optimizer, const Tensor& x) const {
    Tensor hidden = layers[0](x);
    {
      const Profiler::Scope outer("block");
      const Profiler::Scope inner("activation");
      hidden = tanh(hidden);
    }
    Tensor loss = mean(head(hidden));
    optimizer.update(backward(loss));
    return loss;
  }
};

class Modules : public testing::TestWithParam<bool> {};

TEST_P(Modules, AreNamedByParameterOrScopeForwardAndBackward) {
  Network network;
  nn::Adam adam(network);
  auto step =
      compile([&](const Tensor& x) { return network.step(adam, x); }, {.enabled = GetParam()});
  const Tensor x = noise({3, 4});
  // The plan is older than the profiler.
  for (int i = 0; i < 3; ++i) step(x);
  const Profiler profiler({.warmup_steps = 0});
  for (int i = 0; i < 2; ++i) step(x);
  const Profile profile = profiler.profile();
  EXPECT_EQ(profile.replayed_steps, GetParam() ? 2 : 0);
  for (const char* module : {"layers.0", "head", "block.activation"}) {
    EXPECT_EQ(calls_in(profile, module, false), 2) << module;
    EXPECT_GE(calls_in(profile, module, true), 2) << module;
  }
  EXPECT_EQ(calls_in(profile, "(optimizer)", false), 2);
  EXPECT_GT(calls_in(profile, "", false), 0);
  EXPECT_EQ(profile.by_module().size(), 5U);
  EXPECT_LT(profile.by_op().size(), profile.ops.size());
  EXPECT_EQ(profile.machine.device, to_string(test_device()));
  EXPECT_GT(profile.peak_memory_bytes, 0U);
}

INSTANTIATE_TEST_SUITE_P(Compiled, Modules, testing::Bool());

TEST(Recording, NamesEachHostRead) {
  const Tensor x = counting({2, 3});
  const Profiler profiler({.warmup_steps = 1});
  for (int i = 0; i < 4; ++i) {
    const Profiler::Step step;
    const Profiler::Scope scope("logging");
    x.to_vector<float>();
  }
  const Stall reads = stall_of(profiler.profile(), Stall::Kind::host_read);
  EXPECT_EQ(reads.what, "to_vector() of float32 [2, 3] in logging");
  EXPECT_EQ(reads.calls, 3);
  EXPECT_EQ(reads.bytes, 3 * 24);
}

TEST(Recording, CountsCopiesAndSynchronisationsOfAGpu) {
  REPRISE_SKIP_WITHOUT_GPU();
  const Profiler profiler;
  exp(zeros({5}).to(Device::cuda()));
  synchronize(Device::cuda());
  const Profile profile = profiler.profile();
  EXPECT_EQ(stall_of(profile, Stall::Kind::copy).bytes, 20);
  EXPECT_EQ(stall_of(profile, Stall::Kind::synchronization).calls, 1);
  EXPECT_EQ(std::ranges::count(profile.timeline, "cuda:0", &TimelineSpan::track), 1);
}

TEST(Recording, ShapesThatNeverRepeatAreDiagnosedInBoundedMemory) {
  auto step = compile([](const Tensor& x) { return x + 1; });
  const Profiler profiler;
  for (std::int64_t length = 1; length <= 100; ++length) step(counting({length, 2}));
  const Profile profile = profiler.profile();
  EXPECT_LT(profile.stalls.size(), 70U);
  const std::vector<Finding> problems = diagnose(profile).problems;
  const auto found = std::ranges::find(problems, Cause::plan_misses, &Finding::cause);
  ASSERT_NE(found, problems.end());
  EXPECT_TRUE(contains(found->evidence, {"97 of 97 steps", "tensor 1", "new shape [", ", 2]"}));
}

TEST(Recording, ThinsALongRunEvenly) {
  constexpr int kSteps = 20'000;
  const Profiler profiler({.warmup_steps = 0, .timeline_spans = 100});
  for (int i = 0; i < kSteps; ++i) {
    Profiler::record("loss", i);
    const Profiler::Step step;
  }
  const Profile profile = profiler.profile();
  EXPECT_EQ(profile.steps, kSteps);
  EXPECT_EQ(profile.timeline.size(), 100U);
  ASSERT_EQ(profile.step_samples.size(), kSteps / 8U);
  ASSERT_EQ(profile.curves.at(0).points.size(), kSteps / 8U);
  for (int i = 0; i < kSteps / 8; ++i) {
    ASSERT_EQ(profile.step_samples[i].step, 8 * i);
    ASSERT_EQ(profile.curves[0].points[i], (std::pair<std::int64_t, double>(8 * i, 8 * i)));
  }
}

TEST(Recording, RefusesACurveFromInsideACompiledStep) {
  auto step = compile([] { Profiler::record("loss", 1); });
  EXPECT_TRUE(throws([&] { step(); }, {"Profiler::record", "compiled step"}));
}

/// No batch is finished until two threads have each begun one.
struct Rendezvous {
  static std::int64_t size() { return 12; }
  Tensor batch(data::Indices /*indices*/) const {
    ++*begun;
    while (*begun < 2) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return zeros({1});
  }
  std::shared_ptr<std::atomic<int>> begun = std::make_shared<std::atomic<int>>(0);
};

TEST(Recording, GivesLoaderThreadsTracksOfTheirOwn) {
  data::Loader loader(Rendezvous(), {.workers = 2});
  const Profiler profiler({.warmup_steps = 2});
  for ([[maybe_unused]] const Tensor& batch : loader) const Profiler::Step step;
  const Profile profile = profiler.profile();
  EXPECT_EQ(profile.loader.batches, 10);
  std::set<std::string> tracks;
  for (const TimelineSpan& span : profile.timeline) {
    if (span.category == "batch") tracks.insert(span.track);
  }
  EXPECT_TRUE(tracks.contains("loader 1"));
  EXPECT_EQ(std::ranges::count(profile.timeline, "loader wait", &TimelineSpan::name), 12);
  EXPECT_EQ(std::ranges::count(profile.timeline, "paused", &TimelineSpan::name), 0);
}

TEST(Recording, ListsSparseLayersAsTheSparsityReportDoes) {
  if (test_device().is_cuda()) GTEST_SKIP() << "On a GPU the tuner chooses, not a cost model.";
  Network network;
  nn::Adam adam(network);
  nn::prune(network.head, 0.75);
  nn::to_sparse(network, {.always = true});
  auto step = compile([&](const Tensor& x) { return network.step(adam, x); });
  const Tensor x = noise({3, 4});
  for (int i = 0; i < 4; ++i) step(x);
  const Profiler profiler;
  step(x);
  const std::vector<SparseLayerProfile> layers = profiler.profile().sparse_layers;
  ASSERT_EQ(layers.size(), 1U);
  EXPECT_EQ(layers[0].module, "head");
  EXPECT_EQ(layers[0].density, 0.75);
  EXPECT_EQ(layers[0].break_even, nn::sparsity_report(network).layers.at(1).break_even);
}

TEST(Ceilings, AreMeasuredOutsideTheAllocator) {
  const std::size_t peak = memory_stats(test_device()).peak_in_use_bytes;
  const Ceilings ceilings = measure_ceilings(test_device());
  EXPECT_GT(ceilings.flops_per_second, 0);
  EXPECT_GT(ceilings.memory_bytes_per_second, 0);
  EXPECT_EQ(memory_stats(test_device()).peak_in_use_bytes, peak);
}

TEST(TimeOps, CountsOneCallsWorkAndHidesFromTheProfiler) {
  const Tensor a = counting({4, 6}), b = counting({6, 3});
  const Profiler profiler;
  for (const bool cold : {false, true}) {
    const Timing timing = time_ops(test_device(), [&] { matmul(a, b); },
                                   {.cold_cache = cold, .min_seconds = 0, .min_calls = 2});
    EXPECT_EQ(timing.calls, 2);
    EXPECT_EQ(timing.launches, 1);
    EXPECT_EQ(timing.flops, 2 * 4 * 6 * 3);
    EXPECT_LE(timing.fastest_seconds, timing.seconds);
  }
  EXPECT_TRUE(profiler.profile().ops.empty());
}

TEST(TimeOps, RefusesOpsOnAnotherDevice) {
  REPRISE_SKIP_WITHOUT_GPU();
  EXPECT_TRUE(throws([] { time_ops(Device::cuda(), [] { exp(zeros({1})); }); }, {"cuda:0", "cpu"}));
}

TEST(Extension, GivesPointersAndStreamsOutsideCompiledSteps) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(static_cast<float*>(device_pointer(x[1])), static_cast<float*>(device_pointer(x)) + 3);
  EXPECT_TRUE(test_device().is_cpu() || cuda_stream(test_device()) != nullptr);
  EXPECT_TRUE(throws([] { cuda_stream(Device::cpu()); }, {"cuda_stream", "CPU"}));
  auto step = compile([&] { device_pointer(x); });
  EXPECT_TRUE(throws([&] { step(); }, {"device_pointer", "compiled step"}));
}

bool finds(const Profile& profile, Cause cause) {
  return std::ranges::count(diagnose(profile).problems, cause, &Finding::cause) == 1;
}

TEST(Recording, AnOpKeepsTheShapesOfItsLargestLaunch) {
  const Profiler profiler;
  for (const int rows : {3, 9, 5}) softmax(ones({rows, 7}, {.device = test_device()}));
  const std::vector<OpProfile> ops = profiler.profile().ops;
  const auto found = std::ranges::find(ops, "softmax", &OpProfile::op);
  ASSERT_NE(found, ops.end());
  EXPECT_TRUE(contains(found->shapes, {"x [9, 7"}));
}

TEST(Recording, UnscaledInputsGiveAHugeFirstLoss) {
  for (const double scale : {1.0, 50'000.0}) {
    const Network network;
    const Tensor x = scale * randn({64, 4}, {test_device()});
    const Tensor labels = randint(64, 0, 2, {test_device()});
    const Profiler profiler;
    Profiler::record("loss", cross_entropy(network.head(network.layers[0](x)), labels).item());
    EXPECT_EQ(finds(profiler.profile(), Cause::huge_loss), scale > 1);
  }
}

TEST(Recording, ALayerThatPruningHasEmptiedIsNamed) {
  for (const double density : {0.5, 0.0}) {
    Network network;
    nn::Sgd sgd(network);
    nn::prune(network.layers, density);
    const Profiler profiler;
    network.step(sgd, ones({2, 4}, {.device = test_device()}));
    const Profile profile = profiler.profile();
    EXPECT_EQ(finds(profile, Cause::emptied_layer), density == 0);
    EXPECT_EQ(profile.emptied_layers, std::vector<std::string>(density == 0 ? 1 : 0, "layers.0"));
  }
}

TEST(Nvml, OtherProcessesAndASlowedClockAreNamed) {
  const char* const library = std::getenv("REPRISE_NVML_DOUBLE");
  if (library == nullptr || test_device().is_cpu())
    GTEST_SKIP() << "The test nvml.emulated runs it.";
  ASSERT_NE(dlopen(library, RTLD_NOW), nullptr);
  const Profiler profiler;
  {
    const Profiler::Step step;
    exp(ones({4}, {.device = test_device()}));
  }
  EXPECT_TRUE(contains(to_string(diagnose(profiler.profile())),
                       {"other processes use this run's GPU", "lists 2", "heat slows", "40 %"}));
}

}  // namespace
}  // namespace reprise::test
