// Shapes and strides, as small vectors that never allocate.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace reprise {

inline constexpr int kMaxRank = 8;

/// A short list of integers, held inline: a shape, strides or a set of axes.
class Dims {
 public:
  constexpr Dims() = default;

  template <std::integral... T>
    requires(sizeof...(T) > 0 && sizeof...(T) <= kMaxRank)
  constexpr Dims(T... values)
      : values_{static_cast<std::int64_t>(values)...}, size_(sizeof...(T)) {}

  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  template <std::integral T>
  Dims(const std::vector<T>& values) {
    for (const T value : values) push_back(static_cast<std::int64_t>(value));
  }

  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr std::int64_t& operator[](std::int64_t i) { return values_[i]; }
  constexpr std::int64_t operator[](std::int64_t i) const { return values_[i]; }
  constexpr std::int64_t& back() { return values_[size_ - 1]; }
  constexpr std::int64_t back() const { return values_[size_ - 1]; }
  constexpr std::int64_t* begin() { return values_; }
  constexpr std::int64_t* end() { return values_ + size_; }
  constexpr const std::int64_t* begin() const { return values_; }
  constexpr const std::int64_t* end() const { return values_ + size_; }

  void push_back(std::int64_t value) { insert(size_, value); }
  /// Throws if the list already holds kMaxRank values.
  void insert(int position, std::int64_t value);
  void erase(int position);

  /// For a shape, the number of elements.
  constexpr std::int64_t product() const {
    std::int64_t result = 1;
    for (const std::int64_t value : *this) result *= value;
    return result;
  }

  friend constexpr bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  std::int64_t values_[kMaxRank] = {};
  int size_ = 0;
};

using Shape = Dims;
/// Counted in elements. Never negative; 0 repeats an element along an axis.
using Strides = Dims;

/// "[2, 3]"
std::string to_string(const Dims& dims);
std::ostream& operator<<(std::ostream& out, const Dims& dims);

namespace detail {

inline Strides contiguous_strides(const Shape& shape) {
  Strides strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis] > 0 ? shape[axis] : 1;
  }
  return strides;
}

inline bool is_contiguous(const Shape& shape, const Strides& strides) {
  std::int64_t expected = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return shape.product() == 0;
    expected *= shape[axis];
  }
  return true;
}

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace detail
}  // namespace reprise
