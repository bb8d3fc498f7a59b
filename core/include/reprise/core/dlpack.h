// Tensors shared with other libraries through DLPack, without a copy. <reprise/reprise.h> leaves
// this header out, since it needs DLPack's own, of version 0.6 or later.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "reprise/core/wrap.h"

namespace reprise {
namespace detail {

inline DLDataType dlpack_type(DType dtype) {
  constexpr std::uint8_t kBool = 6;  // kDLBool, which older headers lack.
  std::uint8_t code = kDLInt;
  if (dtype == DType::boolean) code = kBool;
  if (dtype == DType::uint8) code = kDLUInt;
  if (dtype == DType::float32) code = kDLFloat;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

inline DType dtype_from(DLDataType type) {
  for (const DType dtype :
       {DType::boolean, DType::uint8, DType::int32, DType::int64, DType::float32}) {
    const DLDataType known = dlpack_type(dtype);
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return dtype;
  }
  throw Error("from_dlpack: the elements have type code " + std::to_string(type.code) + ", " +
              std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) +
              " lanes. Convert them to float32, int64, int32, uint8 or bool first.");
}

inline Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA) return Device::cuda(device.device_id);
  throw Error("from_dlpack: the memory is on a device of type " +
              std::to_string(static_cast<int>(device.device_type)) +
              ". Move it to the CPU or a CUDA GPU first.");
}

/// What a lent tensor's description points into.
struct DlpackLoan {
  Tensor tensor;
  Shape shape;
  Strides strides;
  DLManagedTensor managed;
};

}  // namespace detail

/// Lends the memory of x, which stays alive until the receiver calls the `deleter`. It waits for
/// the device, so any stream may use the result. A read-only tensor is refused: lend a clone.
inline DLManagedTensor* to_dlpack(const Tensor& x) {
  void* data = detail::lend_memory("to_dlpack", x, true);
  const bool is_cpu = x.device().is_cpu();
  const DLTensor view{.data = data,
                      .device = {is_cpu ? kDLCPU : kDLCUDA, is_cpu ? 0 : x.device().index()},
                      .ndim = x.rank(),
                      .dtype = detail::dlpack_type(x.dtype()),
                      .shape = nullptr,
                      .strides = nullptr,
                      .byte_offset = 0};
  const auto release = [](DLManagedTensor* self) {
    delete static_cast<detail::DlpackLoan*>(self->manager_ctx);
  };
  auto* loan = new detail::DlpackLoan{x.detach(), x.shape(), x.strides(), {view, nullptr, release}};
  loan->managed.dl_tensor.shape = loan->shape.begin();
  loan->managed.dl_tensor.strides = loan->strides.begin();
  loan->managed.manager_ctx = loan;
  return &loan->managed;
}

/// Takes `managed` over, even if it throws, and calls its deleter once no tensor views the memory.
/// On a GPU the lender's work on it must have finished.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw Error("from_dlpack: the pointer is null.");
  WrapOptions options{.owner = std::shared_ptr<DLManagedTensor>(managed, [](DLManagedTensor* self) {
                        if (self->deleter != nullptr) self->deleter(self);
                      })};
  const DLTensor& lent = managed->dl_tensor;
  if (lent.ndim < 0 || lent.ndim > kMaxRank) {
    throw Error("from_dlpack: the tensor has " + std::to_string(lent.ndim) +
                " axes; the limit is " + std::to_string(kMaxRank) + ".");
  }
  const auto rank = static_cast<std::size_t>(lent.ndim);
  options.device = detail::device_from(lent.device);
  if (lent.strides != nullptr) options.strides = Strides(std::span(lent.strides, rank));
  return detail::wrap_memory("from_dlpack", static_cast<std::byte*>(lent.data) + lent.byte_offset,
                             detail::dtype_from(lent.dtype), true,
                             Shape(std::span(lent.shape, rank)), options);
}

}  // namespace reprise
