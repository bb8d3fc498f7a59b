// Rotary position embedding: each pair of a head's elements turns by its position times a
// frequency.
#include <cmath>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/rearrange.h"
#include "reprise/core/ops/view.h"
#include "reprise/nn/attention.h"

namespace reprise {

Tensor rotary_embedding(const Tensor& x, std::int64_t heads, const RotaryOptions& options) {
  constexpr const char* kOp = "rotary_embedding";
  detail::require_floating(kOp, x, "the input");
  if (x.rank() < 2 || heads < 1 || x.size(-1) % (2 * heads) != 0 || !(options.base > 0)) {
    detail::fail(
        "{}: the input {} must be [..., length, width] with {} heads of an even size, and the base "
        "{} positive.",
        kOp, x.shape(), heads, options.base);
  }
  Shape by_pair = x.shape();
  by_pair.erase(x.rank() - 1);
  Tensor positions = options.positions;
  if (positions.defined()) {
    detail::require_indices(kOp, positions, "the positions");
    detail::require_shape(kOp, positions, positions.rank() == 1 ? x.size(-2) : by_pair,
                          "the positions");
  } else {
    positions = arange(x.size(-2), {.device = x.device()});
  }
  const std::int64_t pairs = x.size(-1) / heads / 2;
  std::vector<float> frequencies(pairs);
  for (std::int64_t i = 0; i < pairs; ++i) {
    frequencies[i] = static_cast<float>(
        std::pow(options.base, -static_cast<double>(i) / static_cast<double>(pairs)));
  }
  // (a, b) becomes (a cos - b sin, b cos + a sin), which is (a, b) cos + (b, a) (-sin, sin).
  const int side = options.interleaved ? -1 : -2;
  const Tensor angles =
      unsqueeze(unsqueeze(unsqueeze(positions, -1), -1) * tensor(frequencies, x.device()), side);
  const Tensor signs = unsqueeze(tensor({-1.f, 1.f}, x.device()), -3 - side);
  for (const std::int64_t size :
       options.interleaved ? Shape{heads, pairs, 2} : Shape{heads, 2, pairs})
    by_pair.push_back(size);
  const Tensor cosines = flatten(cos(angles) * abs(signs), -2);
  const Tensor sines = flatten(sin(angles) * signs, -2);
  const Tensor paired = reshape(x, by_pair);
  return flatten(flatten(paired, -2) * cosines + flatten(flip(paired, side), -2) * sines, -2);
}

}  // namespace reprise
