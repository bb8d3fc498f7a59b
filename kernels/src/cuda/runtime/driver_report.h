// What the CUDA driver says about its GPUs, as plain data from which availability is decided.
#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail::cuda {

/// What asking for the GPUs brought.
struct DriverReport {
  cudaError_t status = cudaSuccess;
  int version = 0;                        ///< 12040 for CUDA 12.4, or 0 with no driver.
  std::vector<int> architectures;         ///< Of each GPU.
  const char* visible_devices = nullptr;  ///< CUDA_VISIBLE_DEVICES, if it is set.
};

Availability interpret(const DriverReport& report);

}  // namespace reprise::detail::cuda
