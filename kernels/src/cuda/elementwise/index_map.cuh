// The index arithmetic that gather and scatter share.
#pragma once

#include <cstdint>

#include "cuda/index/index_reader.cuh"
#include "cuda/runtime/divider.cuh"

namespace reprise::detail::cuda {

/// Follows an index [outer, count, inner] into a contiguous [outer, length, inner].
class IndexMap {
 public:
  static constexpr std::int64_t kNowhere = -1;

  /// `inner` may count wider units than elements if the index is constant along that axis.
  IndexMap(const In& index, std::int64_t length, std::int64_t inner, const CudaStream& stream)
      : reader_(index, length, stream),
        outer_stride_(index.strides[0]),
        count_stride_(index.strides[1]),
        inner_stride_(index.strides[2]),
        length_(length),
        count_(index.shape[1]),
        inner_(inner) {}

  /// The offset to which the index's `element` points. A bad index is reported and leads nowhere.
  __device__ std::int64_t follow(std::int64_t element) const {
    std::int64_t outer = element;
    const std::int64_t i = inner_.peel(outer);
    const std::int64_t m = count_.peel(outer);
    const std::int64_t n = reader_[outer * outer_stride_ + m * count_stride_ + i * inner_stride_];
    return reader_.accept(n) ? (outer * length_ + n) * inner_.divisor() + i : kNowhere;
  }

 private:
  IndexReader reader_;
  std::int64_t outer_stride_, count_stride_, inner_stride_;
  std::int64_t length_;
  Divider count_, inner_;
};

}  // namespace reprise::detail::cuda
