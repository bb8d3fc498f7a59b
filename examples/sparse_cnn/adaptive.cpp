// Sums squared gradients as importance, and greedily picks the weights with the most per second.
#include "adaptive.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace examples::sparse_cnn {
namespace {

using namespace reprise;

constexpr double kSecondsToSendAWeight = 5.5616e-6;

class ParameterVisitor final : public FieldVisitor {
 public:
  std::vector<std::pair<std::string, Parameter*>> found;

 private:
  void on_parameter(Parameter& parameter) override { found.emplace_back(path(), &parameter); }
};

struct Candidate {
  float merit;  // Importance for each second.
  std::uint32_t layer, position;
};

/// The magnitude up to which a kept weight must compete again.
float contested_magnitude(const std::vector<float>& magnitudes,
                          const std::vector<std::uint8_t>& mask, double share) {
  std::vector<float> kept;
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (mask[i] != 0) kept.push_back(magnitudes[i]);
  }
  const auto count = static_cast<std::ptrdiff_t>(share * static_cast<double>(kept.size()));
  if (count == 0) return -1;
  std::nth_element(kept.begin(), kept.begin() + count - 1, kept.end());
  return kept[count - 1];
}

}  // namespace

AdaptivePruning::AdaptivePruning(Model& model, const Architecture& architecture, double max_density)
    : fixed_seconds_(kRoundSteps * architecture.fixed_seconds), max_density_(max_density) {
  ParameterVisitor visitor;
  visitor.walk(model);
  auto microseconds = architecture.microseconds_per_weight.begin();
  for (const auto& [name, parameter] : visitor.found) {
    const bool is_prunable =
        parameter->shape().size() >= 2 &&
        std::ranges::none_of(architecture.never_pruned, [&path = name](const std::string& part) {
          return path.starts_with(part + ".");
        });
    const Tensor zero = zeros(parameter->shape(), {.device = parameter->device()});
    tracked_.push_back(
        {parameter, is_prunable ? kSecondsToSendAWeight + kRoundSteps * 1e-6 * *microseconds++ : 0,
         zero, clone(zero)});
  }
}

void AdaptivePruning::observe(const Gradients& gradients) const {
  for (const Tracked& item : tracked_) {
    assign(item.round_sum, item.round_sum + gradients.unmasked(*item.parameter));
  }
}

void AdaptivePruning::end_round() const {
  for (const Tracked& item : tracked_) {
    assign(item.importance, item.importance + square(item.round_sum));
    assign(item.round_sum, 0);
  }
}

AdaptivePruning::Change AdaptivePruning::rebuild_masks(std::int64_t round) {
  const double contested_share = 0.3 * std::exp2(-static_cast<double>(round) / 10'000);
  double gain = 0;
  double seconds = fixed_seconds_;
  double room = 0;  // For more weights, under the most density.
  std::vector<std::vector<std::uint8_t>> masks(tracked_.size());
  std::vector<Candidate> candidates;
  for (std::uint32_t layer = 0; layer < tracked_.size(); ++layer) {
    const Tracked& item = tracked_[layer];
    if (item.seconds_per_weight == 0) {
      gain += sum(item.importance).item();
      continue;
    }
    std::vector<std::uint8_t>& mask = masks[layer];
    mask = nn::mask_of(*item.parameter).to_vector<std::uint8_t>();
    const std::vector<float> importance = item.importance.to_vector();
    const std::vector<float> magnitudes = abs(item.parameter->value()).to_vector();
    const float limit = contested_magnitude(magnitudes, mask, contested_share);
    room += max_density_ * static_cast<double>(mask.size());
    for (std::uint32_t i = 0; i < mask.size(); ++i) {
      if (mask[i] != 0 && magnitudes[i] > limit) {
        gain += importance[i];
        seconds += item.seconds_per_weight;
        --room;
      } else {
        mask[i] = 0;
        candidates.push_back(
            {static_cast<float>(importance[i] / item.seconds_per_weight), layer, i});
      }
    }
  }

  // G / T only rises from here, so most candidates need no sorting.
  std::erase_if(candidates, [&](const Candidate& c) { return c.merit <= gain / seconds; });
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::merit);
  for (const Candidate& candidate : candidates) {
    if (candidate.merit <= gain / seconds || room-- < 1) break;
    const double cost = tracked_[candidate.layer].seconds_per_weight;
    gain += candidate.merit * cost;
    seconds += cost;
    masks[candidate.layer][candidate.position] = 1;
  }

  Change change;
  for (std::size_t layer = 0; layer < tracked_.size(); ++layer) {
    assign(tracked_[layer].importance, 0);
    if (masks[layer].empty()) continue;
    Parameter& parameter = *tracked_[layer].parameter;
    const Tensor before = nn::mask_of(parameter);
    const Tensor after = tensor(masks[layer], parameter.shape(), parameter.device()) != 0;
    change.pruned += sum(before > after).item<std::int64_t>();
    change.regrown += sum(after > before).item<std::int64_t>();
    nn::set_mask(parameter, after);
  }
  return change;
}

}  // namespace examples::sparse_cnn
