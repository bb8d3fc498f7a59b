// The tensor: a strided view of reference-counted storage, and its link into the autograd graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "reprise/core/detail/storage.h"
#include "reprise/kernels/device.h"
#include "reprise/kernels/dims.h"
#include "reprise/kernels/dtype.h"
#include "reprise/kernels/error.h"
#include "reprise/kernels/kernel.h"

namespace reprise {
namespace detail {

struct Node;
struct TensorAccess;

/// The element type that stands in for any C++ number: float for double, int64 for size_t.
template <class T>
using StoredAs =
    std::conditional_t<Element<T>, T,
                       std::conditional_t<std::is_floating_point_v<T>, float, std::int64_t>>;

/// Integers must reach such a type without passing through float32, which would round them.
template <class T>
inline constexpr bool kIsWiderThanFloat = std::is_floating_point_v<T> && !std::is_same_v<T, float>;

}  // namespace detail

/// A strided view of shared memory on one device. Copying a Tensor copies no elements.
///
/// Ops are free functions that return new tensors. Only `assign`, optimizers and a writable `span`
/// change one in place.
class Tensor {
 public:
  /// No tensor: an optional operand left out.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// Only a variable can be rebound. `x[0] = y` would write nothing: use `assign(x[0], y)`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  bool defined() const { return storage_.get() != nullptr; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  int rank() const { return shape_.size(); }
  /// The length of an axis. Here and in every op, a negative axis counts from the end.
  std::int64_t size(int dim) const;
  std::int64_t numel() const { return defined() ? shape_.product() : 0; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  bool is_contiguous() const { return detail::is_contiguous(shape_, strides_); }
  /// Whether `backward` would send a gradient here.
  bool requires_grad() const { return node_ != nullptr; }

  /// The same memory, as a constant to autograd.
  Tensor detach() const;
  /// A converted copy, or this tensor if it is already so. Gradients pass between float32 and
  /// bfloat16, and are float32 for both.
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  /// The view at one position of the first axis.
  Tensor operator[](std::int64_t position) const;

  // Reading on the host waits for the device, and throws inside a compiled step.

  /// The only element.
  template <class T = float>
  T item() const {
    if constexpr (detail::kIsWiderThanFloat<T>) {
      if (!is_floating(dtype_)) return static_cast<T>(item<std::int64_t>());
    }
    detail::StoredAs<T> value{};
    read("item", &value, dtype_of<detail::StoredAs<T>>, 1);
    return static_cast<T>(value);
  }

  /// The elements in row-major order, converted to T.
  template <class T = float>
  std::vector<T> to_vector() const {
    using Stored = detail::StoredAs<T>;
    using Values = std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, Stored>>;
    try {
      if constexpr (detail::kIsWiderThanFloat<T>) {
        if (!is_floating(dtype_)) {
          const std::vector<std::int64_t> integers = to_vector<std::int64_t>();
          return std::vector<T>(integers.begin(), integers.end());
        }
      }
      Values values(numel());
      read("to_vector", values.data(), dtype_of<Stored>, numel());
      if constexpr (std::is_same_v<Values, std::vector<T>>) {
        return values;
      } else {
        return std::vector<T>(values.begin(), values.end());
      }
    } catch (const std::bad_alloc&) {
      fail_for_no_vector(sizeof(T));
    }
  }

  /// The memory of a contiguous CPU tensor of type T. Ask for `const T` unless you will write.
  template <class T>
    requires Element<std::remove_const_t<T>>
  std::span<T> span() const {
    void* first = host_address(dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>);
    return {static_cast<T*>(first), static_cast<std::size_t>(numel())};
  }

  // As an operand of a kernel.
  operator kernels::In() const { return {view()}; }
  operator kernels::Out() const { return {view()}; }
  operator kernels::InOut() const { return {{view()}}; }

 private:
  friend struct detail::TensorAccess;

  kernels::View view() const;
  void read(const char* op, void* to, DType dtype, std::int64_t count) const;
  void* host_address(DType dtype, bool for_writing) const;
  [[noreturn]] void fail_for_no_vector(std::size_t element_bytes) const;

  detail::StorageRef storage_;
  std::int64_t offset_ = 0;
  Shape shape_;
  Strides strides_;
  DType dtype_ = DType::float32;
  Device device_;
  int output_ = 0;              // Which of its node's results this is.
  bool from_gradient_ = false;  // A gradient, or a differentiable function of one.
  bool is_state_ = false;       // The value of a parameter or a buffer, or a view of one.
  std::shared_ptr<detail::Node> node_;
  // Set in a view, and shared with its copies, whose number tells whether anything else holds the
  // memory.
  std::shared_ptr<const void> view_token_;
};

/// The elements as PyTorch lays them out, with the middle of a large tensor left out.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& out, const Tensor& x);

/// A tensor or a number, where an op takes either.
class Operand {
 public:
  template <class T>
    requires std::is_convertible_v<const T&, Tensor>
  // NOLINTNEXTLINE(modernize-pass-by-value): a Parameter cannot be copied.
  Operand(const T& tensor) : tensor_(tensor), is_tensor_(true) {}

  template <class T>
    requires std::is_convertible_v<T, Scalar>
  Operand(T number) : number_(number) {}

  bool is_tensor() const { return is_tensor_; }
  /// Undefined for a number.
  const Tensor& tensor() const { return tensor_; }
  Scalar number() const { return number_; }

 private:
  Tensor tensor_;
  Scalar number_;
  bool is_tensor_ = false;
};

}  // namespace reprise
