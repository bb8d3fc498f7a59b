// Stream capture and graph replay.
#include <functional>
#include <thread>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::ElementsAre;

class Capturing : public EmulatorTest {
 protected:
  // Captures `body` on `stream`, and returns the status of ending the capture.
  cudaError_t capture(const std::function<void()>& body,
                      cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
    EXPECT_OK(cudaStreamBeginCapture(stream, mode));
    body();
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &graph);
    EXPECT_EQ(graph != nullptr, status == cudaSuccess);
    if (graph != nullptr) {
      EXPECT_OK(cudaGraphInstantiate(&executable, graph, 0));
      EXPECT_OK(cudaGraphDestroy(graph));
    }
    return status;
  }

  void expect_violation(cudaError_t error, const std::function<cudaError_t()>& call) {
    EXPECT_EQ(capture([&] { EXPECT_EQ(call(), error); }), cudaErrorStreamCaptureInvalidated);
  }

  void order(cudaStream_t first, cudaStream_t second) const {
    EXPECT_OK(cudaEventRecord(event, first));
    EXPECT_OK(cudaStreamWaitEvent(second, event));
  }

  void fill(char value, cudaStream_t on) const {
    EXPECT_OK(cudaMemsetAsync(x.data(), value, 1, on));
  }

  DeviceArray<char> x{std::vector<char>{0}};
  cudaGraphExec_t executable = nullptr;
};

TEST_F(Capturing, RunsNothingAndReplaysReadPinnedMemoryAnew) {
  *pinned = 1;
  EXPECT_OK(capture(
      [&] { EXPECT_OK(cudaMemcpyAsync(x.data(), pinned, 1, cudaMemcpyHostToDevice, stream)); }));
  EXPECT_THAT(x.to_host(), ElementsAre(0));
  for (const int value : {2, 3}) {
    *pinned = value;
    EXPECT_OK(cudaGraphLaunch(executable, other_stream));
    EXPECT_THAT(x.to_host(), ElementsAre(value));
  }
  EXPECT_OK(cudaGraphExecDestroy(executable));
  EXPECT_EQ(cudaGraphLaunch(executable, stream), cudaErrorInvalidValue);
}

TEST_F(Capturing, ForbiddenCallsRuinIt) {
  constexpr cudaError_t kUnsupported = cudaErrorStreamCaptureUnsupported;
  void* memory = nullptr;
  char pageable = 0;
  expect_violation(kUnsupported, [&] { return cudaMalloc(&memory, 1); });
  expect_violation(kUnsupported, [&] { return cudaFree(x.data()); });
  expect_violation(kUnsupported, [&] { return cudaStreamSynchronize(stream); });
  expect_violation(kUnsupported, [&] { return cudaStreamQuery(stream); });
  expect_violation(kUnsupported, [&] { return cudaDeviceSynchronize(); });
  expect_violation(kUnsupported, [&] {
    return cudaMemcpyAsync(x.data(), &pageable, 1, cudaMemcpyHostToDevice, stream);
  });
  EXPECT_EQ(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal), kUnsupported);
}

TEST_F(Capturing, EventsCannotCrossItsBoundary) {
  EXPECT_OK(cudaEventRecord(event, other_stream));
  expect_violation(cudaErrorStreamCaptureIsolation,
                   [&] { return cudaStreamWaitEvent(stream, event); });
  expect_violation(cudaErrorCapturedEvent, [&] {
    EXPECT_OK(cudaEventRecord(event, stream));
    return cudaEventSynchronize(event);
  });
  EXPECT_EQ(cudaStreamWaitEvent(other_stream, event), cudaErrorCapturedEvent);
}

TEST_F(Capturing, OnlyTheGlobalModeRestrictsOtherThreads) {
  const auto allocate_on_a_thread = [] {
    std::jthread([] {
      void* memory = nullptr;
      if (cudaMallocHost(&memory, 1) == cudaSuccess) cudaFreeHost(memory);
    });
  };
  EXPECT_OK(capture(allocate_on_a_thread, cudaStreamCaptureModeThreadLocal));
  EXPECT_EQ(capture(allocate_on_a_thread, cudaStreamCaptureModeGlobal),
            cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(capture([] { std::jthread{cudaDeviceSynchronize}; }),
            cudaErrorStreamCaptureInvalidated);
}

TEST_F(Capturing, SideStreamsMustRejoin) {
  const auto fork = [&] {
    order(stream, other_stream);
    fill(1, other_stream);
  };
  EXPECT_EQ(capture(fork), cudaErrorStreamCaptureUnjoined);
  EXPECT_OK(capture([&] {
    fork();
    order(other_stream, stream);
    fill(2, stream);
  }));
  EXPECT_OK(cudaGraphLaunch(executable, stream));
  EXPECT_THAT(x.to_host(), ElementsAre(2));
}

TEST_F(Capturing, BranchesOfAGraphCanRace) {
  EXPECT_OK(capture([&] {
    order(stream, other_stream);
    fill(1, other_stream);
    fill(2, stream);
    order(other_stream, stream);
  }));
  EXPECT_THAT(findings_of([&] { EXPECT_OK(cudaGraphLaunch(executable, stream)); }),
              ElementsAre(is_finding(FindingKind::missing_synchronization, "cudaMemset", "")));
}

TEST_F(Capturing, AGraphDoesNotKeepItsMemoryAlive) {
  {
    const DeviceArray<char> temporary(1);
    EXPECT_OK(capture([&] { EXPECT_OK(cudaMemsetAsync(temporary.data(), 0, 1, stream)); }));
  }
  EXPECT_THAT(findings_of([&] { EXPECT_OK(cudaGraphLaunch(executable, stream)); }),
              ElementsAre(is_finding(FindingKind::out_of_bounds, "cudaMemset", "freed")));
}

}  // namespace
}  // namespace reprise::emulator
