#include "core/ops/op_case.h"

#include <utility>

#include "support/device.h"

namespace reprise::test {

Input reals(const Shape& shape, double low, double high) {
  return {.shape = shape, .low = low, .high = high};
}

Input integers(const Shape& shape, DType dtype, double low, double high) {
  return {.shape = shape, .dtype = dtype, .low = low, .high = high};
}

Input typed(const Shape& shape, DType dtype) {
  switch (dtype) {
    case DType::boolean: return bools(shape);
    case DType::uint8: return integers(shape, dtype, 0, 20);
    case DType::int32:
    case DType::int64: return integers(shape, dtype, -9, 20);
    case DType::bfloat16: return {.shape = shape, .dtype = dtype, .low = -1, .high = 2};
    case DType::float32: break;
  }
  return reals(shape);
}

Input bools(const Shape& shape) { return integers(shape, DType::boolean, 0, 2); }

Input indices(const Shape& shape, std::int64_t limit, DType dtype) {
  Input input = integers(shape, dtype, 0, static_cast<double>(limit));
  input.indexes_the_batch = limit == kBatch;
  return input;
}

Input exactly(const Shape& shape, Lane values, DType dtype) {
  return {.shape = shape, .dtype = dtype, .fixed = std::move(values)};
}

std::int64_t large(std::int64_t on_hardware, std::int64_t on_the_emulator) {
  return is_emulated() ? on_the_emulator : on_hardware;
}

}  // namespace reprise::test
