// Sampling with a temperature, top-k and top-p, and the loop around the cache.
#include "generation.h"

#include <algorithm>

namespace examples::gpt {

using namespace reprise;

Tensor sample(const Tensor& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return argmax(logits, 1, {.keepdim = true});
  // From the largest, so that a tiny temperature overflows nothing.
  const auto probabilities = [&](const Tensor& x) {
    constexpr double kLeastTemperature = 1e-30;
    return softmax((x - amax(x, 1, {.keepdim = true})) /
                   std::max(sampling.temperature, kLeastTemperature));
  };
  const std::int64_t all = logits.size(1);
  const std::int64_t count = sampling.top_k > 0 ? std::min(sampling.top_k, all) : all;
  if (count == all && sampling.top_p >= 1) return multinomial(probabilities(logits), 1);
  const auto [best, ids] = topk(logits, count);
  Tensor weights = probabilities(best);
  if (sampling.top_p < 1)
    weights = where(cumsum(weights, 1) - weights <= sampling.top_p, weights, 0);
  return gather(ids, 1, multinomial(weights, 1));
}

Writer::Writer(const Gpt& model, std::int64_t context, const Sampling& sampling, bool compiles)
    : model_(model),
      sampling_(sampling),
      step_([this](const Tensor& ids) { return continue_from(ids); }, {.enabled = compiles}) {
  for (std::size_t i = 0; i < model.h.size(); ++i) {
    caches_.emplace_back(1, context, model.config.width, model.wte.weight.device());
  }
}

void Writer::start(std::span<const std::int32_t> prompt) {
  const auto kept = prompt.last(std::min<std::size_t>(prompt.size(), caches_[0].capacity()));
  ids_.assign(kept.begin(), kept.end());
  for (KeyValueCache& cache : caches_) cache.truncate();
}

std::int32_t Writer::next() {
  const std::int64_t context = caches_[0].capacity();
  if (std::ssize(ids_) > context) start(std::vector(ids_.end() - (context + 1) / 2, ids_.end()));
  const std::vector fresh(ids_.begin() + caches_[0].length(), ids_.end());
  const Tensor ids = tensor(fresh, {1, fresh.size()}, model_.wte.weight.device());
  const auto id = step_(ids).item<std::int32_t>();
  if (id < 0) throw Error("the model's scores are not numbers, so no token can be drawn.");
  return ids_.emplace_back(id);
}

Tensor Writer::continue_from(const Tensor& ids) {
  const NoGrad no_grad;
  const EvalMode evaluating;
  return sample(model_.logits(select(model_(ids, &caches_), 1, -1)), sampling_);
}

}  // namespace examples::gpt
