// Transfers of a few bytes, for which a kernel is quicker than the copy engines.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/index_fault.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Copies from the host by way of a kernel's arguments, which the launch itself takes a copy of.
void upload_as_arguments(void* to, const void* from, std::size_t bytes, const CudaStream& stream);

/// Pinned memory of the host, which a kernel writes.
struct Mailbox {
  IndexFault fault;
  std::uint8_t bytes[kMaxReadback];
};

/// Queues the copy of the stream's fault record, and of bytes on the device that fit the mailbox.
void post(Mailbox* to, const void* from, std::size_t bytes, const CudaStream& stream);

}  // namespace reprise::detail::cuda
