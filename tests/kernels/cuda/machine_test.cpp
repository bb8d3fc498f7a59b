// What depends on the machine, or on counting the host's calls, and so needs the emulator.
#include <emulator/emulator.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <initializer_list>
#include <iterator>
#include <string>
#include <utility>

#include "cuda/vendor/vendor_library.h"
#include "operands.h"
#include "reprise/core/creation.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::test {
namespace {

namespace cuda = detail::cuda;
using emulator::CallCounts;
using emulator::calls_of;

using Variables = std::initializer_list<std::pair<const char*, const char*>>;

/// Runs `body` in a new process with these environment variables, since the library looks at the
/// machine only once.
void with_environment(Variables variables, const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const auto& [name, value] : variables) setenv(name, value, 1);
  EXPECT_EXIT((body(), std::exit(testing::Test::HasFailure())), testing::ExitedWithCode(0), "");
  for (const auto& [name, value] : variables) unsetenv(name);
}

bool is_loaded(std::string_view library) {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator<char>(maps), {}).find(library) != std::string::npos;
}

void expect_right_with(const std::string& variant, GpuLaunch launch) {
  EXPECT_EQ(launch.variant(), variant);
  EXPECT_TRUE(launch.run().matches_cpu());
}

Pattern small_graph() { return {{2, 0, 3}, 4}; }

TEST(Machine, AVendorLibrarySaysWhyItCannotBeUsed) {
  EXPECT_TRUE(contains(cuda::VendorLibrary("absent", 1).fault(), {"libabsent.so.1", "No such"}));
  cuda::VendorLibrary too_old("m", 6);
  EXPECT_TRUE(too_old.is_complete());
  EXPECT_EQ(too_old.find<void()>("a_later_function"), nullptr);
  EXPECT_TRUE(contains(too_old.fault(), {"a_later_function"}));
}

TEST(Machine, OurOwnKernelsServeWhereVendorLibrariesAreMissing) {
  with_environment({{"REPRISE_EMULATED_MISSING", "cublasLt,cusparse"}}, [] {
    expect_right_with("gemm_fp32", gemm_launch({.m = 3, .n = 4, .k = 5}));
    expect_right_with("csr_spmm", spmm_launch(small_graph(), {.width = 4}));
    expect_right_with("edge_sddmm", sddmm_launch(small_graph(), {.width = 4}));
    set_deterministic(true);
    expect_right_with("gemm_tf32", gemm_launch({.precision = Precision::tf32}));
  });
}

TEST(Machine, Sm75WithdrawsTf32) {
  with_environment({{"REPRISE_EMULATED_GPU", "sm_75"}}, [] {
    const cuda::ForceCandidates force("gemm_tf32,gemm_fp32");
    EXPECT_EQ(gemm_launch({.precision = Precision::tf32}).variant(), "gemm_fp32");
  });
}

TEST(Machine, EachGpuHasItsOwnVendorHandles) {
  with_environment({{"REPRISE_EMULATED_DEVICES", "2"}}, [] {
    const cuda::ForceCandidates force("cublaslt");
    for (const int index : {0, 1, 0}) {
      const Tensor x = full({2, 2}, 3, {.device = Device::cuda(index)});
      EXPECT_TRUE(holds(matmul(x, x), {18, 18, 18, 18}));
    }
  });
}

TEST(Machine, TheEnvironmentForcesCandidatesAndNoUnusedLibraryIsLoaded) {
  with_environment({{"REPRISE_CUDA_KERNELS", "gemm_fp32,cusparse_spmm"}}, [] {
    expect_right_with("gemm_fp32", gemm_launch({}));
    EXPECT_FALSE(is_loaded("libcublasLt"));
    EXPECT_FALSE(is_loaded("libcusparse"));
    expect_right_with("cusparse_spmm", spmm_launch(small_graph(), {}));
    EXPECT_TRUE(is_loaded("libcusparse"));
  });
}

TEST(Machine, AnUnknownNameInTheEnvironmentIsAnError) {
  with_environment({{"REPRISE_CUDA_KERNELS", "cublas"}}, [] {
    EXPECT_TRUE(throws([] { gemm_launch({}).run(); }, {"REPRISE_CUDA_KERNELS", "\"cublas\""}));
  });
}

TEST(Machine, WithNoMemoryToRaceInTheDefaultServes) {
  with_environment({{"REPRISE_EMULATED_MEMORY_MB", "1"}}, [] {
    GpuLaunch launch = gemm_launch({.m = 400, .n = 400, .k = 2});
    EXPECT_EQ(calls_of([&] { launch.variant(); }).graph_launches, 0);
    expect_right_with("cublaslt", std::move(launch));
  });
}

TEST(Machine, MemoryReleasedDuringAnotherThreadsCaptureIsWaitedFor) {
  with_environment({{"REPRISE_EMULATED_MEMORY_MB", "1"}}, [] {
    constexpr std::size_t kMostOfIt = 700'000;
    void* const first = cuda::allocate(0, kMostOfIt);
    std::future<void*> second;
    const cuda::Graph graph(0, [&](kernels::CudaStream&) {
      second = std::async(std::launch::async, [&] {
        cuda::release(0, first);
        return cuda::allocate(0, kMostOfIt);
      });
      second.wait_for(std::chrono::milliseconds(200));
    });
    EXPECT_NE(second.get(), nullptr);
  });
}

TEST(Calls, ASmallUploadIsOneLaunchAndNothingElse) {
  const float rates[12] = {};
  const auto memory = gpu_memory(sizeof rates);
  EXPECT_EQ(calls_of([&] { cuda::upload(0, memory.get(), rates, sizeof rates); }),
            CallCounts{.kernel_launches = 1});
}

TEST(Calls, CublasltFusesTheBiasOnlyIfItIsAligned) {
  const cuda::ForceCandidates force("cublaslt");
  for (const bool misaligned : {false, true}) {
    GpuLaunch launch = gemm_launch({.m = 4, .n = 8, .bias = true, .misaligned = misaligned});
    const CallCounts calls = calls_of([&] { launch.run(); });
    EXPECT_EQ(calls.vendor_calls, 1);
    EXPECT_EQ(calls.kernel_launches, misaligned ? 1 : 0);
  }
}

}  // namespace
}  // namespace reprise::test
