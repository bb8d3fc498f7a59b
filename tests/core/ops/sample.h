// Draws the inputs of a case, and puts them on the device in a chosen layout.
#pragma once

#include <cstdint>
#include <random>

#include "core/ops/op_case.h"

namespace reprise::test {

using Random = std::mt19937_64;

struct Sample {
  Arrays inputs;
  Array expected;  ///< The reference's result.
  Array dy;        ///< A gradient for that result.
};

bool has_batch(const OpCase& op_case);
bool has_fixed_inputs(const OpCase& op_case);
/// A length of batch that makes the largest input worth splitting over threads or blocks.
std::int64_t long_batch(const OpCase& op_case);

Array draw(const Input& input, Random& random);
Sample draw(const OpCase& op_case, std::int64_t batch, Random& random);

/// The value that an element of this type would hold.
double convert(double value, DType dtype);

enum class Layout : std::uint8_t {
  contiguous,
  misaligned,  ///< Contiguous, but one element into its memory.
  transposed,  ///< The first axis varies fastest.
  cropped,     ///< The interior of a larger tensor, so rows are dense but apart.
  stepped,     ///< Every second position of each axis.
  broadcast,   ///< The first axis has stride 0.
};

/// x on the test's device. Memory between the elements holds values that would spoil any result.
/// For `Layout::broadcast`, x must have come from `repeat_first`.
Tensor lay_out(const Array& x, DType dtype, Layout layout = Layout::contiguous);
/// x with every position of its first axis made equal to the first.
Array repeat_first(const Array& x);

}  // namespace reprise::test
