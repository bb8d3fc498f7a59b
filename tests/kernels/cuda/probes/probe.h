// Probes ask NVIDIA's software what its documents leave open. A probe asserts only what the library
// relies on and records the rest, so that the emulator's doubles can be corrected from the answers.
#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

/// A function of a library that `Probe::open` has opened. Like Reprise, the probes link none.
#define REPRISE_VENDOR(function) \
  reinterpret_cast<decltype(&::function)>(::reprise::test::vendor_symbol(#function))

#define REPRISE_SKIP_ON_EMULATOR(reason) \
  if (::reprise::test::is_emulated()) GTEST_SKIP() << "On the emulator, " reason "."

namespace reprise::test {

using Floats = std::vector<float>;

bool is_emulated();  // NOLINT(readability-redundant-declaration): spares nvcc the tensor headers.
void* vendor_symbol(const char* name);

/// Adds an answer to the test's properties. It is printed too, in case the next call crashes.
void record(const std::string& question, const std::string& answer);
/// Throws unless a call that only prepares a probe has returned 0, every library's success.
void require_success(int status, const char* file = __builtin_FILE(), int line = __builtin_LINE());

/// A vendor's handle or descriptor.
template <class Object, class Status, class... Parameters, class Destroy>
std::shared_ptr<Object> create(Status (*make)(Object**, Parameters...), Destroy destroy,
                               std::type_identity_t<Parameters>... arguments) {
  Object* raw = nullptr;
  require_success(make(&raw, arguments...));
  return {raw, destroy};
}

/// Device memory whose copies wait for the whole device.
class Buffer {
 public:
  explicit Buffer(std::size_t bytes, const void* contents = nullptr);
  template <class T>
  explicit Buffer(const std::vector<T>& values)
      : Buffer(values.size() * sizeof(T), values.data()) {}

  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  std::size_t bytes() const { return bytes_; }
  Floats floats() const;

 private:
  std::size_t bytes_;
  std::shared_ptr<void> data_;
};

Floats normal_floats(std::size_t count, unsigned seed, float deviation = 1);
/// The largest difference as a share of the largest expected value. NaN if any difference is.
double relative_error(const Floats& actual, const Floats& expected);

class Probe : public testing::Test {
 protected:
  Probe();
  ~Probe() override;

  /// Called from `SetUp`, it skips the test if the library is not installed.
  static void open(const char* library, int major_version);

  /// Captures `body` as `compile` would, calls `meanwhile`, and runs the graph to its end. Returns
  /// the first error, which it clears.
  cudaError_t capture_and_replay(const std::function<void()>& body,
                                 const std::function<void()>& meanwhile = {}) const;

  cudaStream_t stream = nullptr;
};

}  // namespace reprise::test
