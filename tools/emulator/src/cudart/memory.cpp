// The emulated CUDA runtime API: allocation, copies and memsets.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "runtime/runtime.h"

using namespace reprise::emulator;

namespace {

std::size_t free_bytes(const Runtime& runtime) {
  const std::size_t total = runtime.machine.memory_bytes;
  return total - std::min(total, runtime.memory.bytes_in_use(this_thread().device));
}

cudaError_t allocate(void** pointer, std::size_t bytes, MemoryKind kind) {
  return api_call([&](Runtime& runtime) {
    ++runtime.calls.allocations;
    store_result(pointer, nullptr);
    runtime.check_unsafe_call();
    if (bytes == 0) return;
    require(kind == MemoryKind::pinned || bytes <= free_bytes(runtime), cudaErrorMemoryAllocation);
    const Region& region = runtime.memory.allocate(kind, bytes, this_thread().device);
    *pointer = std::bit_cast<void*>(region.address);
  });
}

cudaError_t release(void* pointer, MemoryKind kind) {
  return api_call([&](Runtime& runtime) {
    if (pointer == nullptr) return;
    ++runtime.calls.frees;
    runtime.check_unsafe_call();
    const Region* const region = runtime.memory.find(address_of(pointer));
    require(region != nullptr && region->address == address_of(pointer) && region->kind == kind);
    runtime.synchronize(runtime.scheduler.end_of_device(region->device));
    runtime.memory.free(*region);
  });
}

enum class Side { device, pinned, pageable };

Side side_of(Runtime& runtime, const void* pointer, std::size_t bytes) {
  const Address address = address_of(pointer);
  const Region* const region = runtime.memory.find(address);
  if (region == nullptr) {
    require(pointer != nullptr && !runtime.memory.is_device_address(address));
    return Side::pageable;
  }
  require(region->contains(address, bytes));
  return region->kind == MemoryKind::pinned ? Side::pinned : Side::device;
}

cudaMemcpyKind kind_of_copy(Side to, Side from) {
  if (from == Side::device) {
    return to == Side::device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  }
  return to == Side::device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

Work copy_work(void* destination, Side to, const void* source, Side from, std::size_t bytes) {
  constexpr std::string_view kName = "cudaMemcpy";
  const auto* const first = static_cast<const std::byte*>(source);
  if (from == Side::pageable && to == Side::pageable) {
    return {kName, [=](Operation&) { std::memcpy(destination, source, bytes); }};
  }
  if (from == Side::pageable) {  // Staged in the call, so the host may then reuse the source.
    return {kName, [=, staged = std::vector(first, first + bytes)](Operation& operation) {
              operation.write(address_of(destination), staged);
            }};
  }
  if (to == Side::pageable) {
    return {kName, [=](Operation& operation) {
              operation.read(address_of(source), {static_cast<std::byte*>(destination), bytes});
            }};
  }
  return {
      .name = kName,
      .run =
          [=](Operation& operation) {
            operation.copy(address_of(destination), address_of(source), bytes);
          },
      .pinned_source = from == Side::pinned ? Extent{address_of(source), bytes} : Extent{},
  };
}

// Which copies block the host is laid down in "API synchronization behavior" of the runtime manual.
cudaError_t copy(void* destination, const void* source, std::size_t bytes, cudaMemcpyKind kind,
                 cudaStream_t handle, bool is_async) {
  return api_call([&](Runtime& runtime) {
    ++runtime.calls.copies;
    Stream& stream = runtime.stream(handle);
    if (!is_async) runtime.check_unsafe_call();
    if (bytes == 0) return;
    const Side to = side_of(runtime, destination, bytes);
    const Side from = side_of(runtime, source, bytes);
    require(kind == cudaMemcpyDefault || kind == kind_of_copy(to, from));
    const auto [low, high] = std::minmax({address_of(destination), address_of(source)});
    require(high - low >= bytes);  // The result of an overlapping copy is undefined.
    // A graph would keep the address of pageable memory, which is rarely alive at each replay.
    if (stream.capture && (to == Side::pageable || from == Side::pageable)) {
      Streams::violate(*stream.capture, cudaErrorStreamCaptureUnsupported);
    }

    // A dry run will copy nothing.
    if (to == Side::pageable && runtime.launched_graphs != nullptr)
      std::memset(destination, 0, bytes);
    runtime.streams.submit(stream, copy_work(destination, to, source, from, bytes));
    const bool involves_pinned = to == Side::pinned || from == Side::pinned;
    if (to == Side::pageable || (!is_async && involves_pinned)) {
      ++runtime.calls.synchronizations;
      runtime.synchronize(runtime.streams.end_of(stream));
    }
  });
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, MemoryKind::device);
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, MemoryKind::pinned);
}

// With unified addressing all pinned memory is portable and mapped, whatever the flags.
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return cudaMallocHost(pointer, bytes);
}

cudaError_t cudaFree(void* pointer) { return release(pointer, MemoryKind::device); }

cudaError_t cudaFreeHost(void* pointer) { return release(pointer, MemoryKind::pinned); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api_call([&](Runtime& runtime) {
    store_result(free, free_bytes(runtime));
    store_result(total, runtime.machine.memory_bytes);
  });
}

cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(destination, source, bytes, kind, stream, true);
}

cudaError_t cudaMemcpy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind) {
  return copy(destination, source, bytes, kind, nullptr, false);
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t bytes, cudaStream_t handle) {
  return api_call([&](Runtime& runtime) {
    ++runtime.calls.memsets;
    Stream& stream = runtime.stream(handle);
    if (bytes == 0) return;
    require(side_of(runtime, pointer, bytes) != Side::pageable);
    runtime.streams.submit(stream, {"cudaMemset", [=](Operation& operation) {
                                      operation.write(
                                          address_of(pointer),
                                          std::vector(bytes, static_cast<std::byte>(value)));
                                    }});
  });
}

// cudaMemset does not block the host, although its name lacks "Async".
cudaError_t cudaMemset(void* pointer, int value, size_t bytes) {
  return cudaMemsetAsync(pointer, value, bytes, nullptr);
}
