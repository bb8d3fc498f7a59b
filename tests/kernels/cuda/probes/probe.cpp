#include "probe.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <stdexcept>

#include "cuda/vendor/vendor_library.h"

namespace reprise::test {

void* vendor_symbol(const char* name) {
  void* const address = dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) throw std::runtime_error(fmt::format("no open library has {}.", name));
  return address;
}

void record(const std::string& question, const std::string& answer) {
  testing::Test::RecordProperty(question, answer);
  fmt::print("{}: {}\n", question, answer);
  std::fflush(stdout);
}

void require_success(int status, const char* file, int line) {
  if (status != 0) throw std::runtime_error(fmt::format("{}:{}: status {}.", file, line, status));
}

Buffer::Buffer(std::size_t bytes, const void* contents) : bytes_(bytes) {
  void* raw = nullptr;
  require_success(cudaMalloc(&raw, std::max<std::size_t>(bytes, 1)));
  data_ = {raw, cudaFree};
  if (contents == nullptr) return;
  require_success(cudaMemcpy(raw, contents, bytes, cudaMemcpyHostToDevice));
  require_success(cudaDeviceSynchronize());
}

Floats Buffer::floats() const {
  Floats values(bytes_ / sizeof(float));
  require_success(cudaDeviceSynchronize());
  require_success(cudaMemcpy(values.data(), data(), bytes_, cudaMemcpyDeviceToHost));
  return values;
}

Floats normal_floats(std::size_t count, unsigned seed, float deviation) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, deviation);
  Floats values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

double relative_error(const Floats& actual, const Floats& expected) {
  float worst = 0;
  float largest = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const float difference = std::abs(actual.at(i) - expected[i]);
    if (std::isnan(difference)) return difference;
    worst = std::max(worst, difference);
    largest = std::max(largest, std::abs(expected[i]));
  }
  return worst / largest;
}

Probe::Probe() { require_success(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)); }

Probe::~Probe() {
  cudaStreamDestroy(stream);
  cudaGetLastError();
}

void Probe::open(const char* library, int major_version) {
  const detail::cuda::VendorLibrary opened(library, major_version);
  if (!opened.is_complete()) GTEST_SKIP() << opened.fault();
}

cudaError_t Probe::capture_and_replay(const std::function<void()>& body,
                                      const std::function<void()>& meanwhile) const {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  require_success(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  body();
  cudaError_t status = cudaStreamEndCapture(stream, &graph);
  if (status == cudaSuccess) status = cudaGraphInstantiate(&executable, graph, 0);
  if (meanwhile) meanwhile();
  if (status == cudaSuccess) status = cudaGraphLaunch(executable, stream);
  if (status == cudaSuccess) status = cudaStreamSynchronize(stream);
  if (executable != nullptr) cudaGraphExecDestroy(executable);
  if (graph != nullptr) cudaGraphDestroy(graph);
  cudaGetLastError();
  return status;
}

}  // namespace reprise::test
