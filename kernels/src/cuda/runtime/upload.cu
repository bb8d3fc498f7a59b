// Small transfers by kernel: uploads in a launch's arguments, and downloads into pinned memory.
#include "cuda/runtime/upload.h"

#include <cstdint>
#include <cstring>

#include "cuda/runtime/launch.cuh"

namespace reprise::detail::cuda {
namespace {

/// A launch sends all of its arguments, used or not, so the usual few values get a small parcel.
constexpr std::size_t kSmallParcel = 256;

template <std::size_t kCapacity>
struct Parcel {
  std::uint8_t bytes[kCapacity];
};

// A thread a byte, which serves any size and alignment. The launch costs more than the copy.
template <std::size_t kCapacity>
__global__ void unpack_parcel(std::uint8_t* to, std::int64_t count, Parcel<kCapacity> parcel) {
  const std::int64_t i = thread_index();
  if (i < count) to[i] = parcel.bytes[i];
}

template <std::size_t kCapacity>
void send(void* to, const void* from, std::size_t bytes, const CudaStream& stream) {
  Parcel<kCapacity> parcel{};
  std::memcpy(parcel.bytes, from, bytes);
  const auto count = static_cast<std::int64_t>(bytes);
  enqueue(unpack_parcel<kCapacity>, threads(count), stream, static_cast<std::uint8_t*>(to), count,
          parcel);
}

__global__ void fill_mailbox(Mailbox* to, const IndexFault* fault, const std::uint8_t* from,
                             std::size_t count) {
  static_assert(sizeof to->bytes <= kBlockThreads);
  if (threadIdx.x < count) to->bytes[threadIdx.x] = from[threadIdx.x];
  if (threadIdx.x == 0) to->fault = *fault;
}

}  // namespace

void post(Mailbox* to, const void* from, std::size_t bytes, const CudaStream& stream) {
  enqueue(fill_mailbox, {.blocks = 1}, stream, to, stream.fault,
          static_cast<const std::uint8_t*>(from), bytes);
}

void upload_as_arguments(void* to, const void* from, std::size_t bytes, const CudaStream& stream) {
  (bytes <= kSmallParcel ? send<kSmallParcel> : send<kMaxArgumentUpload>)(to, from, bytes, stream);
}

}  // namespace reprise::detail::cuda
