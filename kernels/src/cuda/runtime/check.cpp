// The messages of CUDA's errors, with advice where the cause is a common one.
#include "cuda/runtime/check.h"

#include <limits>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail::cuda {
namespace {

const char* advice(cudaError_t status) {
  switch (status) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return " Add this GPU to CMAKE_CUDA_ARCHITECTURES and build again.";
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorLaunchFailure:
      return " An earlier kernel may be the cause: with CUDA_LAUNCH_BLOCKING=1 and "
             "REPRISE_COMPILE=off the error names it. This process cannot use the GPU again.";
    default: return "";
  }
}

}  // namespace

void throw_error(cudaError_t status, const char* op, const char* call) {
  cudaGetLastError();  // Or the next launch would be blamed too.
  const std::string message =
      fmt::format("{}: {} failed: {} ({}).{}", op, call, cudaGetErrorString(status),
                  cudaGetErrorName(status), advice(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw Error(message);
}

void check_grid(std::int64_t blocks, const char* op) {
  constexpr std::int64_t kLimit = std::numeric_limits<std::int32_t>::max();
  if (blocks > kLimit) {
    fail("{}: the operands need {} blocks and a GPU launches at most {}. Split them.", op, blocks,
         kLimit);
  }
}

}  // namespace reprise::detail::cuda
