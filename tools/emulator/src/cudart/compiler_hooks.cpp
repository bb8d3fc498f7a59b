// The entry points that nvcc's generated host code calls: registration at start-up, and `<<<>>>`.
// They are declared in the toolkit's crt/host_runtime.h and crt/device_functions.h.
#include <cuda_runtime_api.h>
#include <fatbinary_section.h>

#include <vector>

#include "runtime/runtime.h"

using namespace reprise::emulator;

namespace {

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

// A stack, because evaluating the arguments of one launch may make another.
thread_local std::vector<CallConfiguration> configurations;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): nvcc chose the names.
extern "C" {

void** __cudaRegisterFatBinary(const __fatBinC_Wrapper_t* wrapper) {
  const auto* const data = reinterpret_cast<const char*>(wrapper->data);
  return reinterpret_cast<void**>(&LockedRuntime()->kernels.add_fatbin(data));
}

void __cudaRegisterFunction(void** fatbin, const char* host_stub, char*, const char* symbol, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  LockedRuntime()->kernels.add_kernel(*reinterpret_cast<Kernels::Fatbin*>(fatbin), host_stub,
                                      symbol);
}

// Variables come from the PTX, and modules stay loaded, so these four hooks have nothing to do.
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  if (configurations.empty()) return cudaErrorInvalidConfiguration;
  const CallConfiguration& configuration = configurations.back();
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  *stream = configuration.stream;
  configurations.pop_back();
  return cudaSuccess;
}

// CUDA 13 launches through a kernel handle. Here that is the host stub itself.
cudaError_t __cudaGetKernel(const void** kernel, const void* host_stub) {
  *kernel = host_stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
