// What a kernel is made of.
//
// A kernel is a plain struct of views and numbers, with a `run` overload for each device it serves:
//
//   struct Square {
//     static constexpr const char* kName = "square";
//     kernels::Out y;
//     kernels::In x;
//     REPRISE_FIELDS(y, x)
//     kernels::Cost cost() const { return {.flops = x.numel(), .bytes = x.bytes() + y.bytes()}; }
//   };
//   void run(const Square&, kernels::CpuStream&);
//
// `run` may be replayed on other addresses and captured into a CUDA Graph. So it allocates no
// tensor, never waits for the device, and on a GPU sizes its grid by shapes, never by contents.
// A kernel that needs scratch memory or a one-off decision also overloads
// `Prepared prepare(const Square&, kernels::CpuStream&)`, which is never captured.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "reprise/kernels/device.h"
#include "reprise/kernels/dims.h"
#include "reprise/kernels/dtype.h"
#include "reprise/kernels/fields.h"

struct CUstream_st;  // NOLINT(readability-identifier-naming): what a cudaStream_t points to.

namespace reprise::detail {
class Storage;
struct IndexFault;
[[noreturn]] void fail_for_element_type(DType has, DType read_as, const Shape& shape);
}  // namespace reprise::detail

namespace reprise::kernels {

/// A tensor as a kernel sees it. It owns nothing.
struct View {
  void* address = nullptr;  ///< Of the first element, in the device's memory.
  Shape shape;
  Strides strides;
  DType dtype = DType::float32;
  Device device;
  detail::Storage* storage = nullptr;  ///< Tells `launch` whose memory this is.

  /// False for an optional operand that was left out.
  bool defined() const { return storage != nullptr; }
  std::int64_t numel() const { return defined() ? shape.product() : 0; }
  bool is_contiguous() const { return detail::is_contiguous(shape, strides); }
  /// The bytes that the view touches. A broadcast element counts once.
  std::int64_t bytes() const;

 protected:
  /// Throws if T is a tensor's element type, and another than this one's. Bytes read anything.
  template <class T>
  T* address_as() const {
    if constexpr (Element<T> && !std::same_as<T, std::uint8_t>) {
      if (dtype != dtype_of<T> && defined()) [[unlikely]] {
        detail::fail_for_element_type(dtype, dtype_of<T>, shape);
      }
    }
    return static_cast<T*>(address);
  }
};

/// An operand that the kernel reads.
struct In : View {
  template <class T = float>
  const T* data() const {
    return address_as<T>();
  }
};

/// An operand that the kernel writes, whole, without reading it.
struct Out : View {
  template <class T = float>
  T* data() const {
    return address_as<T>();
  }
};

/// An operand that the kernel updates.
struct InOut : Out {};

/// The least work that a launch needs, for the profiler.
struct Cost {
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
  /// The part of `bytes` that reads the same memory again, as gathered rows do.
  std::int64_t repeated_bytes = 0;
};

/// A form of its weights that a kernel would rather read, and that a plan on the CPU keeps while
/// they do not change. Such a kernel lists them in `weights()`, and overloads
/// `void pack(const Kernel&, float* to)`. Its results have the same bits either way.
struct Packing {
  std::int64_t floats = 0;
  std::int64_t form = 0;  ///< Tells apart the ways in which one kernel packs the same weights.
};

/// What `prepare` decided. It is reused for operands of the same shapes, strides and alignment, so
/// it must not depend on addresses or contents.
struct Prepared {
  std::size_t scratch_bytes = 0;
  const char* variant = "";  ///< A string literal: the candidate chosen, as the profile shows it.
  std::shared_ptr<const void> state = nullptr;
  Packing packing = {};
};

/// What a launch gives its kernel besides the operands.
struct Stream {
  const char* op = "";                  ///< The op that made the launch, for errors.
  void* scratch = nullptr;              ///< As many bytes as `prepare` asked for, uninitialised.
  const void* state = nullptr;          ///< What `prepare` returned.
  detail::IndexFault* fault = nullptr;  ///< Where to report a bad index, in the device's memory.
};

/// Work on the CPU is done when `run` returns. Denormals are flushed to zero meanwhile.
struct CpuStream : Stream {
  const float* packed = nullptr;  ///< What `pack` wrote, if a plan has kept that.
};

/// Work on a GPU is queued on `handle`. The device is already current.
struct CudaStream : Stream {
  int device = 0;
  CUstream_st* handle = nullptr;
};

}  // namespace reprise::kernels
