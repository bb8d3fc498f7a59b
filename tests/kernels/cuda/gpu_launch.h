// Runs one kernel on both devices, below the level of ops.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "reprise/core/detail/any_kernel.h"
#include "reprise/core/tensor.h"
#include "support/assertions.h"

namespace reprise::test {

inline constexpr Tolerance kExact{.relative = 0, .absolute = 0};

/// Memory on the test's GPU, straight from the driver so that the emulator knows its exact size.
std::shared_ptr<void> gpu_memory(std::size_t bytes);

/// A kernel on CPU tensors, moved to the GPU with the same strides and alignment.
class GpuLaunch {
 public:
  /// Runs `kernel` on the CPU for reference. Its tensors are not needed afterwards.
  template <class Kernel>
  explicit GpuLaunch(Kernel kernel)
      : kernel_(std::make_unique<detail::KernelOf<Kernel>>(std::move(kernel))) {
    move_to_gpu();
  }

  /// The candidate that `prepare` chooses.
  std::string variant();
  std::size_t scratch_bytes();
  kernels::Cost cost() const { return kernel_->work(); }

  GpuLaunch& run();
  /// Captures the kernel into a graph and launches that, over results that are spoiled first.
  GpuLaunch& replay();

  /// What the GPU wrote to its first result.
  Tensor result() const;
  testing::AssertionResult matches_cpu(const Tolerance& tolerance = kExact) const;

 private:
  struct Result {
    kernels::View view;
    bool is_overwritten;  ///< Not updated.
    Tensor expected;
  };

  void move_to_gpu();
  void prepare();
  void enqueue(kernels::CudaStream& stream) const;

  std::unique_ptr<detail::AnyKernel> kernel_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<Result> results_;
  kernels::Prepared prepared_;
  std::shared_ptr<void> scratch_;
};

template <class Kernel>
testing::AssertionResult agrees_with_cpu(Kernel kernel, const Tolerance& tolerance = kExact) {
  return GpuLaunch(std::move(kernel)).run().matches_cpu(tolerance);
}

}  // namespace reprise::test
