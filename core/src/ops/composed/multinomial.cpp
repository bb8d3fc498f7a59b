// Sampling from categorical distributions, in ops, so that it compiles.
#include <bit>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/sort.h"
#include "reprise/core/random.h"
#include "tensor/context.h"

namespace reprise {
namespace {

/// A binary search of the running totals for the first that is above a uniform draw.
Tensor draw_by_search(const Tensor& weights, const Shape& shape, const RandomOptions& random) {
  const std::int64_t classes = weights.size(-1);
  // In fixed point the totals are exact, so that a weight of 0 is never drawn.
  const Tensor shares = ceil(weights / amax(weights, -1, {.keepdim = true}) * 0x1p32);
  const Tensor totals = cumsum(shares.to(DType::int64), -1);
  const Tensor draws =
      remainder(randint(shape, 0, INT64_MAX, random), slice(totals, -1, classes - 1));
  Tensor below = zeros(shape, {.dtype = DType::int64, .device = weights.device()});
  for (auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(classes)));
       step > 0; step /= 2) {
    const Tensor further = minimum(below + step, classes - 1);
    below = where(gather(totals, -1, maximum(further - 1, 0)) <= draws, further, below);
  }
  return below;
}

/// The first to arrive, after exponential waits at these rates (Efraimidis and Spirakis, 2006).
Tensor draw_by_race(const Tensor& weights, std::int64_t count, const RandomOptions& random) {
  constexpr double kLeastDraw = 0x1p-25;  // A draw of 0 would tie with a weight of 0.
  const Tensor speeds = weights / -log(uniform(weights.shape(), kLeastDraw, 1, random));
  return count == 1 ? argmax(speeds, -1, {.keepdim = true}) : topk(speeds, count).indices;
}

}  // namespace

Tensor multinomial(const Tensor& weights, std::int64_t count, const MultinomialOptions& options) {
  constexpr const char* kOp = "multinomial";
  detail::require_floating(kOp, weights, "the weights");
  const std::int64_t classes = weights.rank() > 0 ? weights.size(-1) : 0;
  if (classes == 0 || count < 1 || (count > classes && !options.replacement)) {
    detail::fail(
        "{}: cannot draw {} from the weights {}. Draw at least one, and without replacement no "
        "more than there are.",
        kOp, count, weights.shape());
  }
  const Tensor rates = detail::without_bf16(weights.detach());
  const RandomOptions random{.device = rates.device(), .generator = options.generator};
  Shape shape = rates.shape();
  shape.back() = count;
  Tensor drawn = options.replacement && count > 1 ? draw_by_search(rates, shape, random)
                                                  : draw_by_race(rates, count, random);
  const Tensor is_valid = (amin(rates, -1, {.keepdim = true}) >= 0) &
                          isfinite(sum(rates, -1, {.keepdim = true})) &
                          (gather(rates, -1, drawn) > 0);
  if (detail::context.recorder != nullptr) return where(is_valid, drawn, -1);
  if (!all(is_valid).item<bool>()) {
    detail::fail(
        "{}: a row of the weights {} has a negative or infinite weight, a NaN, or fewer than {} "
        "above 0. For logits, take softmax first.",
        kOp, weights.shape(), options.replacement ? 1 : count);
  }
  return drawn;
}

}  // namespace reprise
