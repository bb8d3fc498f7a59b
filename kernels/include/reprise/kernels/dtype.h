// The element types of tensors, host scalars, and dispatch from a dtype to its C++ type.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "reprise/kernels/bfloat16.h"
#include "reprise/kernels/detail/saturating_cast.h"

namespace reprise {

/// bfloat16 is for storage: ops convert it as they load and store, and compute in float32.
enum class DType : std::uint8_t { boolean, uint8, int32, int64, float32, bfloat16 };

constexpr bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::bfloat16;
}

/// The type of a result that two types go into, as in PyTorch.
constexpr DType promoted(DType a, DType b) {
  const auto rank = [](DType dtype) {
    switch (dtype) {
      case DType::boolean: return 0;
      case DType::uint8: return 1;
      case DType::int32: return 2;
      case DType::int64: return 3;
      case DType::bfloat16: return 4;
      case DType::float32: break;
    }
    return 5;
  };
  return rank(a) < rank(b) ? b : a;
}

/// The C++ types that a tensor can hold.
template <class T>
concept Element =
    std::same_as<T, bool> || std::same_as<T, std::uint8_t> || std::same_as<T, std::int32_t> ||
    std::same_as<T, std::int64_t> || std::same_as<T, float> || std::same_as<T, BFloat16>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, bool>           ? DType::boolean
                                  : std::same_as<T, std::uint8_t> ? DType::uint8
                                  : std::same_as<T, std::int32_t> ? DType::int32
                                  : std::same_as<T, std::int64_t> ? DType::int64
                                  : std::same_as<T, BFloat16>     ? DType::bfloat16
                                                                  : DType::float32;

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::uint8: return 1;
    case DType::bfloat16: return 2;
    case DType::int32:
    case DType::float32: return 4;
    case DType::int64: return 8;
  }
  return 0;
}

std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A number on the host, of any arithmetic type. 64-bit integers stay exact.
class Scalar {
 public:
  constexpr Scalar() = default;

  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      real_ = static_cast<double>(value);
      dtype_ = DType::float32;
    } else {
      integer_ = static_cast<std::int64_t>(value);
      dtype_ = std::same_as<T, bool> ? DType::boolean : DType::int64;
    }
  }

  /// The type of a tensor made from this number: boolean, int64 or float32.
  constexpr DType dtype() const { return dtype_; }

  template <class T>
  constexpr T as() const {
    if constexpr (std::same_as<T, BFloat16>) {
      return BFloat16(as<float>());
    } else {
      return dtype_ == DType::float32 ? detail::saturating_cast<T>(real_)
                                      : static_cast<T>(integer_);
    }
  }

 private:
  double real_ = 0;
  std::int64_t integer_ = 0;
  DType dtype_ = DType::int64;
};

std::string to_string(Scalar value);

namespace detail {

/// Calls `function` with a zero of the C++ type that `dtype` stands for.
template <class Function>
decltype(auto) with_element_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::boolean: return function(bool{});
    case DType::uint8: return function(std::uint8_t{});
    case DType::int32: return function(std::int32_t{});
    case DType::int64: return function(std::int64_t{});
    case DType::bfloat16: return function(BFloat16{});
    case DType::float32: break;
  }
  return function(float{});
}

}  // namespace detail
}  // namespace reprise
