// The rules, on recorded profiles. Those of a GPU are written out here, with typical times.
#include "reprise/core/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "core/explain/recorded.h"
#include "support/assertions.h"

namespace reprise::test {
namespace {

/// The one problem that a profile must have.
Finding only_problem(const Profile& profile, Cause cause) {
  const Diagnosis diagnosis = diagnose(profile);
  EXPECT_EQ(diagnosis.problems.size(), 1U) << diagnosis;
  EXPECT_EQ(to_string(diagnosis.verdict().cause), to_string(cause)) << diagnosis;
  return diagnosis.verdict();
}

struct GpuRun {
  std::int64_t launches = 30;  ///< In a step, all products.
  double kernel_seconds = 0, kernel_flops = 0;
  double step_seconds = 0, seconds_between = 0;
  bool is_compiled = true;

  Profile profile() const {
    constexpr std::int64_t kSteps = 100;
    const auto calls = static_cast<double>(kSteps * launches);
    Profile made{.ops = {{.op = "linear",
                          .kernel = "gemm/cublaslt",
                          .calls = kSteps * launches,
                          .seconds = calls * kernel_seconds,
                          .flops = calls * kernel_flops,
                          .bytes = calls * kernel_flops / 200}},
                 .steps = kSteps,
                 .replayed_steps = is_compiled ? kSteps : 0,
                 .median_step_seconds = step_seconds,
                 .step_seconds = kSteps * step_seconds,
                 .loop_seconds = kSteps * (step_seconds + seconds_between),
                 .ceilings = Ceilings{30e12, 0, 800e9, 2e12, 2e-6}};
    made.machine.device = "cuda:0";
    made.machine.precision = "fp32";
    made.machine.has_gpu = made.machine.has_tf32 = true;
    return made;
  }
};

constexpr GpuRun kLargeProducts{
    .kernel_seconds = 500e-6, .kernel_flops = 10e9, .step_seconds = 15.2e-3};

TEST(Diagnosis, AHealthyRunHasNoProblemAndNamesItsBound) {
  const Diagnosis compute = diagnose(recorded("healthy"));
  EXPECT_TRUE(compute.problems.empty()) << compute;
  EXPECT_EQ(compute.verdict().cause, Cause::compute_bound);
  EXPECT_TRUE(contains(to_string(compute), {"Healthy", "% of this machine's ceiling", "GFLOP/s"}));
  Profile streaming = kLargeProducts.profile();
  streaming.machine.has_tf32 = false;
  streaming.ops[0].bytes = 0.9 * streaming.ops[0].seconds * 800e9;
  const Diagnosis memory = diagnose(streaming);
  EXPECT_EQ(memory.verdict().cause, Cause::memory_bound);
  EXPECT_TRUE(contains(to_string(memory), {"Healthy"}));
  EXPECT_TRUE(contains(memory.bound.evidence, {"720 GB/s of a measured 800"}));
}

TEST(Diagnosis, SaysWhatBf16WouldGainOnlyWhereItIsThereUnusedAndProductsDominate) {
  Profile profile = kLargeProducts.profile();
  profile.machine.has_tf32 = false;
  EXPECT_EQ(diagnose(profile).in_bf16, "");
  profile.machine.has_bf16 = true;
  const TemporaryFolder folder;
  save_profile(profile, folder / "run.json");
  const Diagnosis diagnosis = diagnose(load_profile(folder / "run.json"));
  EXPECT_TRUE(diagnosis.problems.empty());
  // The arithmetic takes 10 of the 15.2 ms, and would take half of that.
  EXPECT_TRUE(contains(diagnosis.brief(), {"Healthy", "In bf16", "1.5 times", "--precision"}));
  profile.machine.precision = "bf16";
  EXPECT_EQ(diagnose(profile).in_bf16, "");
  profile.machine.precision = "fp32";
  profile.ops[0].kernel = "spmm";
  EXPECT_EQ(diagnose(profile).in_bf16, "");
}

TEST(Diagnosis, RowsGatheredFromACachedMatrixAreJudgedByTheCachesRate) {
  Profile gathering = kLargeProducts.profile();
  gathering.machine.has_tf32 = false;
  OpProfile& op = gathering.ops[0];
  op.flops = 0;
  op.bytes = 0.9 * op.seconds * 800e9;
  EXPECT_EQ(diagnose(gathering).bound.cause, Cause::memory_bound);
  op.repeated_bytes = 0.99 * op.bytes;
  EXPECT_TRUE(contains(diagnose(gathering).bound.verdict, {"neither", "36 %"}));
}

TEST(Diagnosis, KernelsFarBelowTheCeilingsAreNeitherBoundNorHealthy) {
  const Diagnosis diagnosis = diagnose(recorded("below_ceiling"));
  EXPECT_TRUE(diagnosis.problems.empty()) << diagnosis;
  EXPECT_EQ(diagnosis.verdict().cause, Cause::below_ceiling);
  EXPECT_TRUE(contains(diagnosis.bound.remedy, {"most time is lost in", "us a call"}));
  for (const char* claim : {"Healthy", "-bound"}) {
    EXPECT_FALSE(contains(to_string(diagnosis), {claim}));
  }
}

/// A healthy run on two cores, of which these things were seen in ten seconds.
Profile disturbed(Interference seen) {
  seen.seconds = 10;
  seen.running_seconds = 12;
  seen.busy_seconds = seen.running_seconds + seen.others_seconds;
  Profile profile = recorded("healthy");
  profile.interference = seen;
  const TemporaryFolder folder;
  save_profile(profile, folder / "run.json");
  return load_profile(folder / "run.json");
}

TEST(Diagnosis, ASlowKernelIsNamedWithItsShapesButOneStallIsNoSlowKernel) {
  Profile profile = kLargeProducts.profile();
  profile.machine.has_tf32 = false;
  OpProfile& op = profile.ops[0];
  op.timed_calls = op.calls;
  op.longest_seconds = kLargeProducts.kernel_seconds;
  op.shapes = "c [7, 9]";
  op.flops /= 10;
  op.bytes /= 10;
  const TemporaryFolder folder;
  save_profile(profile, folder / "run.json");
  const Finding slow = only_problem(load_profile(folder / "run.json"), Cause::slow_kernel);
  EXPECT_TRUE(contains(slow.evidence, {"gemm/cublaslt", "7.1 %", "c [7, 9]"}));
  op.longest_seconds = 0.9 * op.seconds;
  EXPECT_TRUE(diagnose(profile).problems.empty());
}

TEST(Diagnosis, AGpusClockMayLoseALittleToItsPowerCap) {
  EXPECT_TRUE(diagnose(disturbed({.gpu_clock_lost_to_power = 0.15})).problems.empty());
  const Finding capped =
      only_problem(disturbed({.gpu_clock_lost_to_power = 0.5}), Cause::gpu_throttled);
  EXPECT_TRUE(contains(capped.verdict, {"power limit"}));
}

TEST(Diagnosis, TheBriefFormHasEveryVerdictInAFewShortLines) {
  EXPECT_EQ(std::ranges::count(diagnose(recorded("healthy")).brief(), '\n'), 1);
  const std::string brief =
      diagnose(disturbed({.throttled_seconds = 3, .stolen_seconds = 4})).brief();
  EXPECT_TRUE(contains(brief, {"the host gives", "remedy", "CPU quota"}));
  std::istringstream lines(brief);
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 80U) << line;
}

TEST(Diagnosis, OtherProcessesAreBlamedOnlyIfTheyRanAndTheRunWaited) {
  Profile profile = disturbed({.waiting_seconds = 8, .others_seconds = 8});
  EXPECT_TRUE(contains(only_problem(profile, Cause::other_processes).evidence,
                       {"0.8 of those cores", "40 %"}));
  profile.interference.seconds = 0.1;
  EXPECT_TRUE(diagnose(profile).problems.empty());
  EXPECT_TRUE(diagnose(disturbed({.waiting_seconds = 8, .others_seconds = 1})).problems.empty());
  EXPECT_TRUE(diagnose(disturbed({.waiting_seconds = 1, .others_seconds = 8})).problems.empty());
}

TEST(Diagnosis, StolenTimeThrottlingAndSwappingAreEachNamed) {
  const auto evidence = [](const Interference& seen, Cause cause) {
    return only_problem(disturbed(seen), cause).evidence;
  };
  EXPECT_TRUE(contains(evidence({.stolen_seconds = 4}, Cause::stolen_time), {"25 %"}));
  EXPECT_TRUE(contains(evidence({.throttled_seconds = 3}, Cause::throttled), {"20 %"}));
  EXPECT_TRUE(
      contains(evidence({.major_faults = 6000, .swapped_bytes = 300'000'000}, Cause::swapping),
               {"300 MB", "600 times"}));
  // Reading a mapped file faults too, and pages that stay in swap cost nothing.
  for (const Interference& harmless : {Interference{.major_faults = 6000},
                                       {.swapped_bytes = 300'000'000},
                                       {.throttled_seconds = 0.5, .stolen_seconds = 0.5}}) {
    EXPECT_TRUE(diagnose(disturbed(harmless)).problems.empty());
  }
}

TEST(Diagnosis, OffersAssumeStaticWithItsRiskOnlyWhereTheTraceIsCostly) {
  Profile profile =
      GpuRun{.kernel_seconds = 3e-6, .kernel_flops = 1e4, .step_seconds = 100e-6}.profile();
  profile.trace_seconds = 0.5 * profile.step_seconds;
  EXPECT_TRUE(contains(only_problem(profile, Cause::launch_bound).remedy,
                       {"50 % of the loop", "assume_static", "2.0 times", "with no error"}));
  profile.trace_seconds = 0.05 * profile.step_seconds;
  EXPECT_FALSE(contains(only_problem(profile, Cause::launch_bound).remedy, {"assume_static"}));
}

TEST(Diagnosis, TheShareOfTheCeilingIsTheRateOverTheMeasuredOne) {
  Profile profile = kLargeProducts.profile();
  profile.machine.has_tf32 = false;
  const Diagnosis diagnosis = diagnose(profile);
  EXPECT_TRUE(diagnosis.problems.empty()) << diagnosis;
  EXPECT_TRUE(contains(diagnosis.bound.verdict, {"compute-bound, at 67 %"}));
  EXPECT_TRUE(contains(diagnosis.bound.evidence, {"20000 GFLOP/s of a measured 30000"}));
  EXPECT_NEAR(diagnosis.bound.max_speedup.value_or(0), 1.49, 0.01);
}

TEST(Diagnosis, ASmallEagerModelIsLaunchBound) {
  const Finding finding = only_problem(recorded("tiny_eager"), Cause::launch_bound);
  EXPECT_TRUE(contains(finding.remedy, {"Compile the step"}));
}

TEST(Diagnosis, ASmallModelOnAGpuIsToldThatTf32WillNotHelp) {
  GpuRun run{
      .kernel_seconds = 3e-6, .kernel_flops = 1e6, .step_seconds = 300e-6, .is_compiled = false};
  const Finding eager = only_problem(run.profile(), Cause::launch_bound);
  EXPECT_TRUE(contains(eager.evidence, {"30 launches", "90 %"}));
  EXPECT_TRUE(contains(eager.remedy, {"Compile the step", "TF32 will not help"}));
  EXPECT_NEAR(eager.max_speedup.value_or(0), 10, 0.01);
  run.is_compiled = true;
  EXPECT_TRUE(
      contains(only_problem(run.profile(), Cause::launch_bound).remedy, {"already compiled"}));
}

TEST(Diagnosis, TheCpuBesideAGpuIsTheWrongDevice) {
  Profile profile = recorded("healthy");
  profile.machine.has_gpu = true;
  profile.machine.why_no_gpu = "CUDA_VISIBLE_DEVICES=\"\" leaves no GPU visible";
  EXPECT_TRUE(contains(only_problem(profile, Cause::wrong_device).evidence,
                       {profile.machine.device_name, profile.machine.why_no_gpu}));
}

TEST(Diagnosis, ADebugBuildIsNamedEvenWithoutSteps) {
  Profile profile{.machine = recorded("healthy").machine};
  profile.machine.is_optimized = false;
  profile.machine.build_type = "Debug";
  EXPECT_TRUE(contains(only_problem(profile, Cause::debug_build).evidence, {"Debug"}));
  EXPECT_EQ(diagnose(profile).bound.cause, Cause::unmeasured);
}

TEST(Diagnosis, NoSimdNamesWhatTheProcessorHas) {
  Profile profile = recorded("no_simd");
  EXPECT_TRUE(contains(only_problem(profile, Cause::no_simd).evidence,
                       {"REPRISE_ISA", "portable", "AVX-512"}));
  profile.machine.best_instruction_set = profile.machine.instruction_set;
  EXPECT_TRUE(contains(only_problem(profile, Cause::no_simd).evidence, {"neither AVX2 nor NEON"}));
}

TEST(Diagnosis, MoreThreadsThanCoresGivesBothNumbers) {
  EXPECT_TRUE(contains(only_problem(recorded("eight_threads"), Cause::too_many_threads).evidence,
                       {"8 threads", "allow 2"}));
}

TEST(Diagnosis, SparseFormThatIsTooDenseNamesTheLayerAndItsBreakEven) {
  Profile profile = recorded("sparse_too_dense");
  const Finding finding = only_problem(profile, Cause::sparse_too_dense);
  EXPECT_TRUE(contains(finding.evidence, {"features.3 is at ", "% density and breaks even at "}));
  for (SparseLayerProfile& layer : profile.sparse_layers) layer.density = layer.break_even / 2;
  EXPECT_TRUE(diagnose(profile).problems.empty());
}

TEST(Diagnosis, AStarvingLoaderSaysWhetherWorkersWouldHelp) {
  Profile profile = recorded("slow_loader");
  const Finding busy = only_problem(profile, Cause::starving_loader);
  EXPECT_TRUE(contains(busy.evidence,
                       {fmt::format("waits for batches {:.0f} %",
                                    100 * profile.loader.wait_seconds / profile.loop_seconds)}));
  EXPECT_TRUE(contains(busy.remedy, {"would gain little", "no core of the 2"}));

  Profile with_cores = profile;
  with_cores.machine.usable_cores = 8;
  EXPECT_TRUE(
      contains(only_problem(with_cores, Cause::starving_loader).remedy, {"would help", "idle"}));
  std::swap(profile.loader.computing_seconds, profile.loader.asleep_seconds);
  EXPECT_TRUE(
      contains(only_problem(profile, Cause::starving_loader).remedy, {"would help", "sleep"}));
}

TEST(Diagnosis, AWaitThatTheBatchesDoNotExplainIsNotBlamedOnThem) {
  Profile profile = recorded("slow_loader");
  LoaderProfile& loader = profile.loader;
  loader.workers = 0;
  loader.asleep_seconds = 0;
  loader.computing_seconds = loader.wait_seconds / static_cast<double>(loader.batches);
  EXPECT_TRUE(contains(only_problem(profile, Cause::starving_loader).remedy, {"samples cheaper"}));
  loader.computing_seconds /= 10;
  EXPECT_TRUE(contains(only_problem(profile, Cause::starving_loader).remedy,
                       {"explains only 10 %", "idle machine"}));
}

TEST(Diagnosis, ALoaderThatKeepsUpOnTheStepsCoresIsFound) {
  Profile profile = recorded("healthy");
  profile.loader.workers = 1;
  profile.loader.computing_seconds = 0.9 * profile.median_step_seconds;
  EXPECT_TRUE(contains(only_problem(profile, Cause::starving_loader).verdict, {"takes cores"}));
  profile.machine.usable_cores = 3;
  EXPECT_TRUE(diagnose(profile).problems.empty());
}

TEST(Diagnosis, ALargerBatchThatGainsNothingNamesTheBound) {
  EXPECT_TRUE(
      contains(diagnose(recorded("slow_loader")).larger_batch, {"gain little", "the loader"}));
  EXPECT_TRUE(contains(diagnose(recorded("healthy")).larger_batch, {"gain little", "arithmetic"}));
  EXPECT_TRUE(contains(diagnose(recorded("tiny_eager")).larger_batch, {"would train up to"}));
}

TEST(Diagnosis, LargeFloat32ProductsGiveTheirShare) {
  Profile profile = kLargeProducts.profile();
  EXPECT_TRUE(
      contains(only_problem(profile, Cause::float32_products).evidence, {"98 % of the step"}));
  profile.machine.precision = "tf32";
  EXPECT_TRUE(diagnose(profile).problems.empty());
}

TEST(Diagnosis, AReadInEveryStepIsNamedIfTheGpuIdles) {
  const GpuRun run{.kernel_seconds = 40e-6,
                   .kernel_flops = 5e7,
                   .step_seconds = 1.25e-3,
                   .seconds_between = 0.3e-3};
  Profile profile = run.profile();
  profile.stalls = {{.what = "item() of float32 []", .calls = profile.steps, .seconds = 1e-3}};
  EXPECT_TRUE(contains(only_problem(profile, Cause::host_reads).evidence,
                       {"item() of float32 []", "idles 26 %"}));
  profile.stalls[0].calls = 5;
  EXPECT_TRUE(diagnose(profile).problems.empty());
}

TEST(Diagnosis, PlansThatKeepMissingNameTheShapeAndNotTheLaunches) {
  Profile profile = recorded("tiny_eager");
  profile.stalls = {{Stall::Kind::plan_miss, "others", profile.steps - 1},
                    {Stall::Kind::plan_miss, "tensor 1 had the new shape [32, 57]", 1}};
  EXPECT_TRUE(contains(only_problem(profile, Cause::plan_misses).evidence, {"[32, 57]"}));
}

TEST(Diagnosis, TimeBetweenRanksIsPutDownToWaitingOrToSending) {
  const auto with_exchange = [](const char* op, double share_of_kernels) {
    Profile profile = recorded("healthy");
    const double seconds = share_of_kernels * profile.step_seconds;
    profile.ops.push_back({.op = op,
                           .kernel = "collective/mpi",
                           .calls = profile.steps,
                           .seconds = seconds,
                           .bytes = 3e6 * static_cast<double>(profile.steps)});
    profile.step_seconds += seconds;
    profile.loop_seconds += seconds;
    return profile;
  };
  const Finding sending = only_problem(with_exchange("average", 1), Cause::communication);
  EXPECT_TRUE(contains(sending.verdict + sending.evidence, {"sending gradients", "3 MB a step"}));
  EXPECT_NEAR(sending.max_speedup.value_or(0), 2, 0.1);
  const Profile waiting = with_exchange("wait_for_ranks", 1);
  EXPECT_TRUE(contains(only_problem(waiting, Cause::communication).verdict, {"slower ones"}));
  EXPECT_EQ(diagnose(waiting).bound.verdict, diagnose(recorded("healthy")).bound.verdict);
  EXPECT_TRUE(diagnose(with_exchange("average", 0.05)).problems.empty());
}

TEST(Diagnosis, SlowCodeBetweenStepsIsNotBlamedOnTheKernels) {
  Profile profile = recorded("healthy");
  profile.loop_seconds *= 4;
  EXPECT_NEAR(only_problem(profile, Cause::host_code).max_speedup.value_or(0), 4, 0.1);
}

}  // namespace
}  // namespace reprise::test
