// The part of a matrix product that one thread computes.
#pragma once

#include <cstdint>

namespace reprise::detail::cpu {

/// A view of a matrix, one of whose strides is 1.
struct Matrix {
  const float* data;
  std::int64_t row_stride, column_stride;
  /// Then `data` points to bfloat16, which the strides count. Only Highway's product takes that.
  bool is_bf16 = false;

  Matrix shifted(std::int64_t elements) const {
    const char* first = reinterpret_cast<const char*>(data) + elements * (is_bf16 ? 2 : 4);
    return {reinterpret_cast<const float*>(first), row_stride, column_stride, is_bf16};
  }
  Matrix from(std::int64_t row, std::int64_t column) const {
    return shifted(row * row_stride + column * column_stride);
  }
  Matrix transposed() const { return {data, column_stride, row_stride, is_bf16}; }
};

/// The method is chosen for the whole product, so that how that is divided among threads changes no
/// bit.
enum class GemmMethod : std::uint8_t {
  packed,     ///< b is packed, since many rows of a will use it.
  streamed,   ///< b is row-major and read in place, since few rows of a will.
  resident,   ///< b is row-major and read in place, since it is in the cache already.
  dots,       ///< Few columns, and both operands run along k.
  in_strips,  ///< b was packed beforehand: each kStripColumns columns are a row-major matrix.
};

inline constexpr std::int64_t kStripColumns = 64;

/// Further work on a part of c that is complete, and still in this core's cache.
class GemmEpilogue {
 public:
  virtual void apply(const float* first, std::int64_t rows, std::int64_t columns) const = 0;

 protected:
  ~GemmEpilogue() = default;
};

/// c[m, n] = relu?(a[m, k] b[k, n] + bias?), with c row-major and no size 0.
struct GemmBlock {
  std::int64_t m, n, k;
  Matrix a, b;
  float* c;
  std::int64_t c_stride;
  const float* bias = nullptr;
  bool relu = false;
  GemmMethod method;
  const float* row_bias = nullptr;  ///< One number for each row. Only Highway's tiles add it.
  bool accumulates = false;         ///< The product adds to what c holds. Only Highway's does.
  const GemmEpilogue* epilogue = nullptr;  ///< Only Highway's product calls it.
  /// The operands are rounded to bfloat16, unless the method is `dots`. See words.h.
  bool in_pairs = false;
};

void multiply_with_highway(const GemmBlock& block);
/// The product for processors without a Highway target.
void multiply_with_eigen(const GemmBlock& block);

}  // namespace reprise::detail::cpu
