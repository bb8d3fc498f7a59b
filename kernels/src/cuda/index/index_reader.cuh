// Bounds-checked reading of int32 or int64 indices in device code.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/index_fault.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Reads and checks a user's indices. Their type is a uniform branch rather than a template
/// argument, which costs nothing beside the load and halves the number of kernels.
class IndexReader {
 public:
  IndexReader(const In& indices, std::int64_t limit, const CudaStream& stream)
      : address_(indices.address),
        wide_(indices.dtype == DType::int64),
        limit_(limit),
        fault_(stream.fault),
        op_(stream.op) {}

  __device__ std::int64_t operator[](std::int64_t offset) const {
    return wide_ ? static_cast<const std::int64_t*>(address_)[offset]
                 : static_cast<const std::int32_t*>(address_)[offset];
  }

  __device__ bool in_range(std::int64_t index) const { return index >= 0 && index < limit_; }

  /// Whether `index` is in range. If not, it is reported.
  __device__ bool accept(std::int64_t index) const { return accept(index, limit_); }

  /// Whether `index` is in range, where each index has a limit of its own. If not, it is reported.
  __device__ bool accept(std::int64_t index, std::int64_t limit) const {
    if (index >= 0 && index < limit) return true;
    if (atomicExch(&fault_->raised, 1) == 0) {
      fault_->index = index;
      fault_->limit = limit;
      fault_->op = op_;
    }
    return false;
  }

 private:
  const void* address_;
  bool wide_;
  std::int64_t limit_;
  IndexFault* fault_;
  const char* op_;
};

}  // namespace reprise::detail::cuda
