// The emulated CUDA runtime API: device selection, attributes and properties.
#include <cuda_runtime_api.h>

#include <fmt/format.h>
#include <cstdio>

#include <algorithm>

#include "runtime/runtime.h"

using namespace reprise::emulator;

namespace {

constexpr int kRegistersPerMultiprocessor = 64 << 10;

void require_device(const Runtime& runtime, int device) {
  require(device >= 0 && device < runtime.machine.device_count, cudaErrorInvalidDevice);
}

int attribute_of(const Model& model, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return model.architecture / 10;
    case cudaDevAttrComputeCapabilityMinor: return model.architecture % 10;
    case cudaDevAttrMultiProcessorCount: return model.multiprocessors;
    case cudaDevAttrWarpSize: return kWarpSize;
    case cudaDevAttrMaxThreadsPerBlock: return kMaxBlockThreads;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return model.threads_per_multiprocessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return model.blocks_per_multiprocessor;
    case cudaDevAttrMaxBlockDimX: return kMaxBlock[0];
    case cudaDevAttrMaxBlockDimY: return kMaxBlock[1];
    case cudaDevAttrMaxBlockDimZ: return kMaxBlock[2];
    case cudaDevAttrMaxGridDimX: return kMaxGrid[0];
    case cudaDevAttrMaxGridDimY: return kMaxGrid[1];
    case cudaDevAttrMaxGridDimZ: return kMaxGrid[2];
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return kRegistersPerMultiprocessor;
    case cudaDevAttrMaxSharedMemoryPerBlock: return kDefaultSharedBytes;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return model.shared_bytes_per_block;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return model.shared_bytes_per_multiprocessor;
    case cudaDevAttrL2CacheSize: return model.l2_bytes;
    case cudaDevAttrClockRate: return model.clock_khz;
    case cudaDevAttrMemoryClockRate: return model.memory_clock_khz;
    case cudaDevAttrGlobalMemoryBusWidth: return model.memory_bus_bits;
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrCanMapHostMemory: return 1;
    case cudaDevAttrComputeMode:
    case cudaDevAttrIntegrated:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrMemoryPoolsSupported:
    case cudaDevAttrCooperativeLaunch: return 0;
    default: throw ApiError{cudaErrorInvalidValue};
  }
}

cudaDeviceProp properties_of(const Runtime& runtime) {
  const Model& model = runtime.model();
  cudaDeviceProp properties{};
  fmt::format_to_n(properties.name, sizeof properties.name - 1, "emulated sm_{}",
                   model.architecture);
  properties.major = model.architecture / 10;
  properties.minor = model.architecture % 10;
  properties.totalGlobalMem = runtime.machine.memory_bytes;
  properties.multiProcessorCount = model.multiprocessors;
  properties.warpSize = kWarpSize;
  properties.maxThreadsPerBlock = kMaxBlockThreads;
  properties.maxThreadsPerMultiProcessor = model.threads_per_multiprocessor;
  properties.maxBlocksPerMultiProcessor = model.blocks_per_multiprocessor;
  std::ranges::copy(kMaxBlock, properties.maxThreadsDim);
  std::ranges::copy(kMaxGrid, properties.maxGridSize);
  properties.regsPerBlock = properties.regsPerMultiprocessor = kRegistersPerMultiprocessor;
  properties.sharedMemPerBlock = kDefaultSharedBytes;
  properties.sharedMemPerBlockOptin = model.shared_bytes_per_block;
  properties.sharedMemPerMultiprocessor = model.shared_bytes_per_multiprocessor;
  properties.l2CacheSize = model.l2_bytes;
  properties.memoryBusWidth = model.memory_bus_bits;
  properties.unifiedAddressing = properties.canMapHostMemory = 1;
  return properties;
}

}  // namespace

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (version == nullptr) return cudaErrorInvalidValue;
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceCount(int* count) {
  return api_call([&](Runtime& runtime) { store_result(count, runtime.machine.device_count); });
}

cudaError_t cudaGetDevice(int* device) {
  return api_call([&](Runtime&) { store_result(device, this_thread().device); });
}

cudaError_t cudaSetDevice(int device) {
  return api_call([&](Runtime& runtime) {
    require_device(runtime, device);
    this_thread().device = device;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return api_call([&](Runtime& runtime) {
    require_device(runtime, device);
    store_result(value, attribute_of(runtime.model(), attribute));
  });
}

// In a domain that no real GPU has, so that a real NVML finds nothing there.
cudaError_t cudaDeviceGetPCIBusId(char* bus, int length, int device) {
  return api_call([&](Runtime& runtime) {
    require_device(runtime, device);
    std::snprintf(bus, length, "fffe:%02x:00.0", device);
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return api_call([&](Runtime& runtime) {
    require_device(runtime, device);
    store_result(properties, properties_of(runtime));
  });
}
