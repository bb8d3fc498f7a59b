// Tensors shared with other libraries through DLPack, without a copy. <reprise/reprise.h> leaves
// this header out, since it needs DLPack's own, of version 0.6 or later.
#pragma once

#include <dlpack/dlpack.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "reprise/core/wrap.h"

namespace reprise {
namespace detail {

inline DLDataType dlpack_type(DType dtype) {
  constexpr std::uint8_t kBool = 6;  // kDLBool, which older headers lack.
  std::uint8_t code = kDLInt;
  if (dtype == DType::boolean) code = kBool;
  if (dtype == DType::uint8) code = kDLUInt;
  if (dtype == DType::float32) code = kDLFloat;
  if (dtype == DType::bfloat16) code = kDLBfloat;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

inline DType dtype_from(DLDataType type) {
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64,
                            DType::float32, DType::bfloat16}) {
    const DLDataType known = dlpack_type(dtype);
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return dtype;
  }
  throw Error("from_dlpack: the elements have type code " + std::to_string(type.code) + ", " +
              std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) +
              " lanes. Convert them to float32, bfloat16, int64, int32, uint8 or bool first.");
}

inline Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::cpu();
  if (device.device_type == kDLCUDA) return Device::cuda(device.device_id);
  throw Error("from_dlpack: the memory is on a device of type " +
              std::to_string(static_cast<int>(device.device_type)) +
              ". Move it to the CPU or a CUDA GPU first.");
}

/// A DLManagedTensor or its versioned form, which keeps x and the arrays that describe it alive.
template <class Managed>
Managed* export_dlpack(const Tensor& x, bool is_writable) {
  struct Context {
    Tensor tensor;
    Shape shape;
    Strides strides;
    Managed managed;
  };
  void* data = lend_memory("to_dlpack", x, is_writable);
  const bool is_cpu = x.device().is_cpu();
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set below.
  auto* context = new Context{x.detach(), x.shape(), x.strides(), {}};
  Managed& managed = context->managed;
  managed.dl_tensor = {.data = data,
                       .device = {is_cpu ? kDLCPU : kDLCUDA, is_cpu ? 0 : x.device().index()},
                       .ndim = x.rank(),
                       .dtype = dlpack_type(x.dtype()),
                       .shape = context->shape.begin(),
                       .strides = context->strides.begin(),
                       .byte_offset = 0};
  managed.manager_ctx = context;
  managed.deleter = [](Managed* self) { delete static_cast<Context*>(self->manager_ctx); };
  return &managed;
}

template <class Managed>
std::shared_ptr<const Managed> own_dlpack(Managed* managed) {
  if (managed == nullptr) throw Error("from_dlpack: the pointer is null.");
  return std::shared_ptr<Managed>(managed, [](Managed* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
}

inline Tensor import_dlpack(const DLTensor& lent, std::shared_ptr<const void> owner,
                            bool is_writable) {
  if (lent.ndim < 0 || lent.ndim > kMaxRank) {
    throw Error("from_dlpack: the tensor has " + std::to_string(lent.ndim) +
                " axes; the limit is " + std::to_string(kMaxRank) + ".");
  }
  const auto rank = static_cast<std::size_t>(lent.ndim);
  WrapOptions options{.device = device_from(lent.device), .owner = std::move(owner)};
  if (lent.strides != nullptr) options.strides = Strides(std::span(lent.strides, rank));
  return wrap_memory("from_dlpack", static_cast<std::byte*>(lent.data) + lent.byte_offset,
                     dtype_from(lent.dtype), is_writable, Shape(std::span(lent.shape, rank)),
                     options);
}

}  // namespace detail

/// Lends the memory of x, which stays alive until the receiver calls the `deleter`. It waits for
/// the device, so any stream may use the result. A read-only tensor is refused: lend a clone.
inline DLManagedTensor* to_dlpack(const Tensor& x) {
  return detail::export_dlpack<DLManagedTensor>(x, true);
}

/// Takes `managed` over, even if it throws, and calls its deleter once no tensor views the memory.
/// On a GPU the lender's work on it must have finished.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  const auto owner = detail::own_dlpack(managed);
  return detail::import_dlpack(owner->dl_tensor, owner, true);
}

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
/// As `to_dlpack`, in the form of DLPack 1, which can also lend a read-only tensor.
inline DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x) {
  const bool is_writable = detail::is_writable(x);
  auto* managed = detail::export_dlpack<DLManagedTensorVersioned>(x, is_writable);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = is_writable ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY;
  return managed;
}

/// Memory that is flagged read-only gives a tensor that cannot be written.
template <std::same_as<DLManagedTensorVersioned> Managed>
Tensor from_dlpack(Managed* managed) {
  const auto owner = detail::own_dlpack(managed);
  if (owner->version.major != DLPACK_MAJOR_VERSION) {
    throw Error("from_dlpack: the tensor is of DLPack " + std::to_string(owner->version.major) +
                ", but this program was built with " + std::to_string(DLPACK_MAJOR_VERSION) +
                ". Ask the lender for that version.");
  }
  return detail::import_dlpack(owner->dl_tensor, owner,
                               (owner->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0);
}
#endif

}  // namespace reprise
