// Tensor factories: constants, ranges, and copies of numbers on the host.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <type_traits>

#include "reprise/core/tensor.h"

namespace reprise {

struct TensorOptions {
  /// Left out, the type is float32, except in `arange` over integers, where it is int64.
  std::optional<DType> dtype = std::nullopt;
  Device device = Device::cpu();
};

/// Uninitialised.
Tensor empty(const Shape& shape, const TensorOptions& options = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});

// The `_like` tensors are contiguous, with the shape, type and device of x.
Tensor empty_like(const Tensor& x);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
Tensor full_like(const Tensor& x, Scalar value);

/// start, start + step, ... up to but without `end`.
Tensor arange(Scalar start, Scalar end, Scalar step = 1, const TensorOptions& options = {});
Tensor arange(Scalar end, const TensorOptions& options = {});
/// `count` evenly spaced numbers, both ends included.
Tensor linspace(double start, double end, std::int64_t count, const TensorOptions& options = {});
Tensor eye(std::int64_t size, const TensorOptions& options = {});

namespace detail {

template <class Container>
using ItemOf = std::remove_cvref_t<decltype(*std::begin(std::declval<const Container&>()))>;

template <class Container>
concept Numbers = std::is_arithmetic_v<ItemOf<Container>> || Element<ItemOf<Container>>;

template <class Container>
concept Rows = Numbers<ItemOf<Container>>;

Tensor from_host(const void* values, std::int64_t count, DType dtype, const Shape& shape,
                 Device device);
void check_row_length(std::size_t row, std::size_t length, std::size_t expected);

}  // namespace detail

/// A copy of a container's numbers, in row-major order. The tensor has the container's element
/// type, or else float32 for double and int64 for other integers.
template <detail::Numbers Container>
Tensor tensor(const Container& values, const Shape& shape, Device device = Device::cpu()) {
  using Item = detail::ItemOf<Container>;
  using Stored = detail::StoredAs<Item>;
  const auto count = static_cast<std::int64_t>(std::size(values));
  if constexpr (Element<Item> && requires { std::data(values); }) {
    return detail::from_host(std::data(values), count, dtype_of<Item>, shape, device);
  } else {
    const auto converted = std::make_unique<Stored[]>(count);
    std::transform(std::begin(values), std::end(values), converted.get(),
                   [](Item value) { return static_cast<Stored>(value); });
    return detail::from_host(converted.get(), count, dtype_of<Stored>, shape, device);
  }
}

/// A vector.
template <detail::Numbers Container>
Tensor tensor(const Container& values, Device device = Device::cpu()) {
  return tensor(values, Shape{std::size(values)}, device);
}

/// A matrix, from rows of equal length.
template <detail::Rows Container>
Tensor tensor(const Container& rows, Device device = Device::cpu()) {
  const std::size_t columns = std::size(rows) == 0 ? 0 : std::size(*std::begin(rows));
  std::vector<detail::ItemOf<detail::ItemOf<Container>>> values;
  std::size_t position = 0;
  for (const auto& row : rows) {
    detail::check_row_length(position++, std::size(row), columns);
    values.insert(values.end(), std::begin(row), std::end(row));
  }
  return tensor(values, Shape{std::size(rows), columns}, device);
}

/// A scalar: a tensor with no axes.
template <class T>
  requires std::is_arithmetic_v<T>
Tensor tensor(T value, Device device = Device::cpu()) {
  const T values[] = {value};
  return tensor(values, Shape{}, device);
}

/// `tensor({1.f, 2.f})`
template <class T>
Tensor tensor(std::initializer_list<T> values, Device device = Device::cpu()) {
  return tensor(values, Shape{values.size()}, device);
}

/// `tensor({{1.f, 2.f}, {3.f, 4.f}})`
template <class T>
Tensor tensor(std::initializer_list<std::initializer_list<T>> rows, Device device = Device::cpu()) {
  return tensor(std::vector<std::vector<T>>(rows.begin(), rows.end()), device);
}

}  // namespace reprise
