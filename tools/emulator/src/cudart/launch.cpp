// The emulated CUDA runtime API: kernel attributes and launches.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/runtime.h"

using namespace reprise::emulator;

namespace {

bool fits(Dim3 size, Dim3 limit) {
  return std::ranges::equal(size, limit,
                            [](unsigned n, unsigned max) { return n > 0 && n <= max; });
}

int static_shared_bytes(const Kernels::Kernel& kernel) {
  return static_cast<int>(kernel.program.static_shared_bytes);
}

int dynamic_shared_limit(const Kernels::Kernel& kernel) {
  const auto set = kernel.dynamic_shared_limits.find(this_thread().device);
  if (set != kernel.dynamic_shared_limits.end()) return set->second;
  return kDefaultSharedBytes - static_shared_bytes(kernel);
}

std::vector<std::byte> pack_parameters(const Program& program, void** arguments) {
  std::vector<std::byte> bytes(program.parameter_bytes);
  for (const Extent parameter : program.parameters) {
    std::memcpy(&bytes[parameter.offset], *arguments++, parameter.size);
  }
  return bytes;
}

}  // namespace

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t handle) {
  return api_call([&](Runtime& runtime) {
    ++runtime.calls.kernel_launches;
    const Kernels::Kernel& kernel = runtime.kernels.at(function);
    const Program& program = kernel.program;
    Launch launch{&program,
                  {grid.x, grid.y, grid.z},
                  {block.x, block.y, block.z},
                  shared_bytes,
                  pack_parameters(program, arguments)};
    const unsigned threads = block.x * block.y * block.z;
    require(
        fits(launch.grid, kMaxGrid) && fits(launch.block, kMaxBlock) && threads <= kMaxBlockThreads,
        cudaErrorInvalidConfiguration);
    require(threads <= program.max_threads);
    require(std::cmp_less_equal(shared_bytes, dynamic_shared_limit(kernel)));
    Stream& stream = runtime.stream(handle);
    require(stream.device == this_thread().device, cudaErrorInvalidResourceHandle);

    auto run = [&runtime, &kernel, launch = std::move(launch)](Operation& operation) {
      runtime.coverage.add(kernel.symbol);
      KernelStatistics* const statistics =
          runtime.statistics != nullptr ? &(*runtime.statistics)[kernel.program.name] : nullptr;
      runtime.multiprocessor.run(launch, runtime.machine.architecture, operation, statistics);
    };
    runtime.streams.submit(stream, {program.name, std::move(run), &program});
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return api_call([&](Runtime& runtime) {
    Kernels::Kernel& kernel = runtime.kernels.at(function);
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {  // Only a hint.
      require(value >= cudaSharedmemCarveoutDefault && value <= cudaSharedmemCarveoutMaxShared);
      return;
    }
    require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize && value >= 0 &&
            value <= runtime.model().shared_bytes_per_block - static_shared_bytes(kernel));
    kernel.dynamic_shared_limits[this_thread().device] = value;
  });
}

// What only ptxas knows, such as the number of registers, is left at zero.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return api_call([&](Runtime& runtime) {
    const Kernels::Kernel& kernel = runtime.kernels.at(function);
    store_result(attributes, {});
    attributes->sharedSizeBytes = kernel.program.static_shared_bytes;
    attributes->localSizeBytes = kernel.program.local_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(kernel.program.max_threads);
    attributes->maxDynamicSharedSizeBytes = dynamic_shared_limit(kernel);
    attributes->binaryVersion = runtime.machine.architecture;
    attributes->ptxVersion = std::min(kernel.program.architecture, runtime.machine.architecture);
  });
}
