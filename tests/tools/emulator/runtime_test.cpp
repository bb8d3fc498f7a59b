// Devices, memory, streams and events.
#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class RuntimeRules : public EmulatorTest {
 protected:
  void download(cudaStream_t on) const {
    EXPECT_OK(cudaMemcpyAsync(pinned, x.data(), sizeof(int), cudaMemcpyDeviceToHost, on));
  }
  void upload(const int* from, cudaStream_t on) const {
    EXPECT_OK(cudaMemcpyAsync(x.data(), from, sizeof(int), cudaMemcpyHostToDevice, on));
  }

  DeviceArray<int> x{std::vector{7}};
};

TEST_F(RuntimeRules, TheDeviceSaysThatItIsEmulated) {
  set_machine({.architecture = 90, .device_count = 2});
  cudaDeviceProp properties{};
  EXPECT_OK(cudaGetDeviceProperties(&properties, 1));
  EXPECT_STREQ(properties.name, "emulated sm_90");
  EXPECT_EQ(properties.major, 9);
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  EXPECT_THROW(set_machine({.architecture = 61}), std::invalid_argument);
}

TEST_F(RuntimeRules, WithoutADeviceTheCountIsLeftUnwritten) {
  set_machine({.device_count = 0});
  int count = -1;
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorNoDevice);
  EXPECT_EQ(count, -1);
  EXPECT_STREQ(cudaGetErrorName(cudaGetLastError()), "cudaErrorNoDevice");
  set_machine({});  // So that the fixture can free its memory.
}

TEST_F(RuntimeRules, RunningOutOfMemoryIsRecoverable) {
  set_machine({.memory_bytes = 1000 + x.bytes()});
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 1001), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_OK(cudaMalloc(&memory, 600));
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_OK(cudaMemGetInfo(&free, &total));
  EXPECT_EQ(free, 400);
  EXPECT_OK(cudaFree(memory));
  EXPECT_EQ(cudaFree(memory), cudaErrorInvalidValue);
}

TEST_F(RuntimeRules, CopiesMustFitAndNameTheirDirection) {
  EXPECT_EQ(cudaMemcpy(pinned, x.data(), 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpy(pinned, x.data(), 5, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemset(x.data(), 0, 5), cudaErrorInvalidValue);
}

TEST_F(RuntimeRules, DownloadingUninitialisedMemoryIsAFinding) {
  EXPECT_THAT(findings_of([] { DeviceArray<int>(1).to_host(); }),
              ElementsAre(is_finding(FindingKind::uninitialized, "cudaMemcpy", "offset 0")));
}

TEST_F(RuntimeRules, NothingArrivesUntilTheHostWaitsForIt) {
  download(stream);
  EXPECT_OK(cudaStreamSynchronize(other_stream));
  EXPECT_EQ(*pinned, 0);
  EXPECT_OK(cudaStreamSynchronize(stream));
  EXPECT_EQ(*pinned, 7);
}

TEST_F(RuntimeRules, PollingSeesBothAnswers) {
  download(stream);
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_OK(cudaEventQuery(event));
  EXPECT_EQ(*pinned, 7);
}

TEST_F(RuntimeRules, APageableSourceIsFreeAtOnceButAPinnedOneIsNot) {
  int pageable = 1;
  upload(&pageable, stream);
  pageable = 2;
  EXPECT_THAT(x.to_host(), ElementsAre(1));

  const auto findings = findings_of([&] {
    upload(pinned, stream);
    *pinned = 3;
  });
  EXPECT_THAT(findings, ElementsAre(is_finding(FindingKind::missing_synchronization, "cudaMemcpy",
                                               "pinned source")));
}

TEST_F(RuntimeRules, TheDeviceMayRefillAPinnedSourceInStreamOrder) {
  download(stream);
  upload(pinned, stream);
  EXPECT_THAT(x.to_host(), ElementsAre(7));
}

TEST_F(RuntimeRules, TheLegacyStreamIsOrderedWithBlockingStreamsOnly) {
  const auto findings_on = [&](cudaStream_t reader) {
    return findings_of([&] {
      EXPECT_OK(cudaMemset(x.data(), 0, x.bytes()));
      download(reader);
      EXPECT_OK(cudaDeviceSynchronize());
    });
  };
  cudaStream_t blocking = nullptr;
  EXPECT_OK(cudaStreamCreate(&blocking));
  EXPECT_THAT(findings_on(blocking), IsEmpty());
  EXPECT_THAT(findings_on(stream),
              ElementsAre(is_finding(FindingKind::missing_synchronization, "cudaMem", "stream")));
  EXPECT_OK(cudaStreamDestroy(blocking));
  EXPECT_EQ(cudaStreamSynchronize(blocking), cudaErrorInvalidResourceHandle);
}

TEST_F(RuntimeRules, WaitingOnTheHostOrdersLaterWorkOnEveryStream) {
  EXPECT_OK(cudaMemsetAsync(x.data(), 1, x.bytes(), stream));
  EXPECT_OK(cudaStreamSynchronize(stream));
  download(other_stream);
  EXPECT_OK(cudaStreamSynchronize(other_stream));
  EXPECT_EQ(*pinned, 0x01010101);
}

TEST_F(RuntimeRules, ANewStreamIsNotOrderedAfterADestroyedOne) {
  const DeviceArray<int> cell(1);
  const auto findings = findings_of([&] {
    for (const int byte : {1, 2}) {
      cudaStream_t brief = nullptr;
      EXPECT_OK(cudaStreamCreateWithFlags(&brief, cudaStreamNonBlocking));
      EXPECT_OK(cudaMemsetAsync(cell.data(), byte, cell.bytes(), brief));
      EXPECT_OK(cudaStreamDestroy(brief));
    }
  });
  EXPECT_THAT(findings, ElementsAre(is_finding(FindingKind::missing_synchronization, "", "")));
}

TEST_F(RuntimeRules, ElapsedTimeNeedsCompletedEvents) {
  cudaEvent_t end = nullptr;
  EXPECT_OK(cudaEventCreate(&end));
  float milliseconds = 0;
  EXPECT_OK(cudaEventRecord(event, stream));
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, event, end), cudaErrorInvalidResourceHandle);
  download(stream);
  EXPECT_OK(cudaEventRecord(end, stream));
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, event, end), cudaErrorNotReady);
  EXPECT_OK(cudaEventSynchronize(end));
  EXPECT_OK(cudaEventElapsedTime(&milliseconds, event, end));
  EXPECT_GT(milliseconds, 0);
  EXPECT_OK(cudaEventDestroy(end));
}

TEST_F(RuntimeRules, CallsAreCounted) {
  const CallCounts counts = calls_of([] {
    const DeviceArray<int> y(1);
    EXPECT_OK(cudaMemset(y.data(), 0, y.bytes()));
    y.to_host();  // Waits for the device, and then for its copy.
  });
  EXPECT_EQ(
      counts,
      (CallCounts{.allocations = 1, .frees = 1, .synchronizations = 2, .copies = 1, .memsets = 1}));
}

TEST_F(RuntimeRules, ThreadsShareTheDeviceButNotTheirErrors) {
  const auto fill_and_check = [](char value) {
    const DeviceArray<char> bytes(100);
    for (int round = 0; round < 100; ++round) {
      EXPECT_OK(cudaMemset(bytes.data(), value, bytes.bytes()));
      EXPECT_THAT(bytes.to_host(), Each(value));
    }
    EXPECT_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  };
  {
    const std::jthread first(fill_and_check, 1);
    const std::jthread second(fill_and_check, 2);
  }
  EXPECT_OK(cudaGetLastError());
}

TEST(MissingLibraries, AListedLibraryCannotBeOpened) {
  setenv("REPRISE_EMULATED_MISSING", "cusparse,m", 1);
  EXPECT_EQ(dlopen("libm.so.6", RTLD_LAZY), nullptr);
  EXPECT_THAT(dlerror(), HasSubstr("libm.so.6"));
  EXPECT_NE(dlopen("libc.so.6", RTLD_LAZY), nullptr);
  unsetenv("REPRISE_EMULATED_MISSING");
  EXPECT_NE(dlopen("libm.so.6", RTLD_LAZY), nullptr);
}

// Starts this program again with one more environment variable, and exits with the architecture.
void expect_start(const char* variable, const char* value, int status, const char* message) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv(variable, value, 1);
  EXPECT_EXIT(std::exit(machine().architecture), testing::ExitedWithCode(status), message);
  unsetenv(variable);
}

TEST(EnvironmentDeathTest, ChoosesTheModelAndRefusesNonsense) {
  expect_start("REPRISE_EMULATED_GPU", "sm_75", 75, "");
  expect_start("REPRISE_EMULATED_GPU", "sm_61", 2, "choose sm_75, sm_86 or sm_90");
  expect_start("REPRISE_EMULATED_MEMORY_MB", "1G", 2, "REPRISE_EMULATED_MEMORY_MB is \"1G\"");
}

}  // namespace
}  // namespace reprise::emulator
