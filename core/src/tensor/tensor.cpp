// Tensor's members: casts, transfers between devices, and reads on the host.
#include "reprise/core/tensor.h"

#include "compile/recorder.h"
#include "profile/stall_timer.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/memory.h"
#include "reprise/core/ops/view.h"
#include "tensor/context.h"
#include "tensor/transfer.h"

namespace reprise {

using detail::fail;

namespace {

void require_host_access(const char* op, const Tensor& x) {
  detail::require_defined(op, x, "the tensor");
  if (detail::context.recorder != nullptr) {
    fail(
        "{}: cannot read a tensor on the host inside a compiled step, whose ops have yet to "
        "run. Return the tensor from the step and read it there, or choose with where().",
        op);
  }
  detail::catch_up_with_step();
  detail::require_computed(op, *detail::TensorAccess::storage(x));
}

Tensor copy_to_device(const Tensor& x, Device device) {
  const Tensor from = detail::with_strides("to", x, detail::dense_strides(x));
  Tensor to = detail::allocate("to", from.shape(), from.strides(), from.dtype(), device);
  const kernels::In source = from;
  const kernels::Out target = to;
  const std::size_t bytes = from.numel() * size_of(from.dtype());
  if (device.is_cpu()) {
    const detail::StallTimer timer(Stall::Kind::host_read, "to", from);
    detail::read_to_host(from.device(), target.address, source.address, bytes);
  } else if (from.device().is_cpu()) {
    const detail::StallTimer timer(Stall::Kind::copy, "to", from);
    detail::write_from_host(device, target.address, source.address, bytes);
  } else {
    return copy_to_device(copy_to_device(from, Device::cpu()), device);
  }
  return to;
}

}  // namespace

std::int64_t Tensor::size(int dim) const { return shape_[detail::to_axis("size", dim, shape_)]; }

Tensor Tensor::detach() const {
  if (!defined()) return {};
  Tensor constant = detail::TensorAccess::bare(*this);
  constant.is_state_ = is_state_;
  constant.view_token_ = view_token_;
  return constant;
}

Tensor Tensor::to(DType dtype) const {
  detail::require_defined("to", *this, "the tensor");
  if (dtype == dtype_) return *this;
  Tensor y = detail::allocate("cast", shape_, detail::dense_strides(*this), dtype, device_);
  detail::copy_into("cast", y, *this);
  if (!is_floating(dtype) || !is_floating(dtype_)) return y;
  return with_differentiable_gradient("cast", std::move(y), {*this},
                                      [](const Tensor& dy, InputGradients& dx) { dx[0] = dy; });
}

Tensor Tensor::to(Device device) const {
  detail::require_defined("to", *this, "the tensor");
  if (device == device_) return *this;
  if (detail::context.recorder != nullptr) {
    fail(
        "to: cannot move a tensor from {} to {} inside a compiled step. Move it before the call, "
        "or make it on {}.",
        device_, device, device);
  }
  require_host_access("to", *this);
  return with_differentiable_gradient(
      "to", copy_to_device(*this, device), {*this},
      [home = device_](const Tensor& dy, InputGradients& dx) { dx[0] = dy.to(home); });
}

Tensor Tensor::operator[](std::int64_t position) const { return select(*this, 0, position); }

kernels::View Tensor::view() const {
  if (!defined()) return {};
  // The address is computed in integers, because a tensor that is only traced has no memory.
  const auto address = reinterpret_cast<std::uintptr_t>(storage_->data) + offset_ * size_of(dtype_);
  return {.address = reinterpret_cast<void*>(address),  // NOLINT(performance-no-int-to-ptr)
          .shape = shape_,
          .strides = strides_,
          .dtype = dtype_,
          .device = device_,
          .storage = storage_.get()};
}

void Tensor::read(const char* op, void* to, DType dtype, std::int64_t count) const {
  require_host_access(op, *this);
  if (count != numel()) {
    fail("{}: the tensor has shape {}, not one element. Reduce it first, or use to_vector().", op,
         shape_);
  }
  const Tensor flat = detail::with_strides(op, this->to(dtype), detail::contiguous_strides(shape_));
  const detail::StallTimer timer(Stall::Kind::host_read, op, *this);
  detail::read_to_host(device_, to, flat.view().address, count * size_of(dtype));
}

void Tensor::fail_for_no_vector(std::size_t element_bytes) const {
  constexpr double kMegabyte = 1 << 20;
  throw OutOfMemory(fmt::format(
      "to_vector: out of memory on cpu: it needs {:.1f} MB, and tensors there hold {:.1f} MB. Read "
      "a slice at a time.",
      static_cast<double>(numel()) * static_cast<double>(element_bytes) / kMegabyte,
      static_cast<double>(memory_stats(Device::cpu()).in_use_bytes) / kMegabyte));
}

void* Tensor::host_address(DType dtype, bool for_writing) const {
  require_host_access("span", *this);
  detail::require_type("span", *this, dtype, "the tensor");
  if (!device_.is_cpu()) {
    fail("span: the tensor is on {}. Use to(Device::cpu()) or to_vector().", device_);
  }
  if (!is_contiguous()) {
    fail("span: shape {} with strides {} is not contiguous. Use contiguous() first.", shape_,
         strides_);
  }
  if (for_writing) detail::require_writable("span", *this);
  if (for_writing) storage_->expose();
  return view().address;
}

}  // namespace reprise
