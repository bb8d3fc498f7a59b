#pragma once

#include <cuda_runtime.h>
#include <emulator/emulator.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

namespace reprise::emulator {

#define EXPECT_OK(call) EXPECT_EQ(call, cudaSuccess)

/// Device memory whose copies wait for the whole device.
template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t size) : size_(size) { EXPECT_OK(cudaMalloc(&data_, bytes())); }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    EXPECT_OK(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
    EXPECT_OK(cudaDeviceSynchronize());
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* data() const { return data_; }
  std::size_t bytes() const { return size_ * sizeof(T); }

  std::vector<T> to_host() const {
    std::vector<T> values(size_);
    EXPECT_OK(cudaDeviceSynchronize());
    EXPECT_OK(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t size_;
};

/// 0, 1, 2 and so on.
template <class T>
std::vector<T> counting(std::size_t size) {
  std::vector<T> values(size);
  std::iota(values.begin(), values.end(), T{0});
  return values;
}

/// Gives a test two non-blocking streams, an event and a pinned int on the default machine.
class EmulatorTest : public testing::Test {
 protected:
  EmulatorTest() {
    set_machine({});
    EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT_OK(cudaStreamCreateWithFlags(&other_stream, cudaStreamNonBlocking));
    EXPECT_OK(cudaEventCreate(&event));
    EXPECT_OK(cudaMallocHost(&pinned, sizeof(int)));
  }

  ~EmulatorTest() override {
    EXPECT_THAT(take_unexpected_findings(), testing::IsEmpty());
    set_machine({});
    EXPECT_OK(cudaSetDevice(0));
    EXPECT_OK(cudaFreeHost(pinned));
    EXPECT_OK(cudaEventDestroy(event));
    EXPECT_OK(cudaStreamDestroy(other_stream));
    EXPECT_OK(cudaStreamDestroy(stream));
  }

  cudaStream_t stream = nullptr;
  cudaStream_t other_stream = nullptr;
  cudaEvent_t event = nullptr;
  int* pinned = nullptr;
};

/// Captures what `body` queues on `stream`, discards it, and returns the status of the capture.
template <class Body>
cudaError_t status_of_capturing(cudaStream_t stream, const Body& body) {
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  body();
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) return cudaGraphDestroy(graph);
  return cudaGetLastError();
}

/// Matches a finding by its kind and by parts of its kernel and message.
inline auto is_finding(FindingKind kind, const std::string& kernel, const std::string& message) {
  return testing::AllOf(testing::Field(&Finding::kind, kind),
                        testing::Field(&Finding::kernel, testing::HasSubstr(kernel)),
                        testing::Field(&Finding::message, testing::HasSubstr(message)));
}

inline auto is_one_refusal(const std::string& call, const std::string& message) {
  return testing::ElementsAre(is_finding(FindingKind::vendor_misuse, call, message));
}

}  // namespace reprise::emulator
