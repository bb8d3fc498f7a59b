// What PruneFL (Jiang et al., 2022) pairs with each of its networks.
#pragma once

#include <string>
#include <vector>

#include "../model.h"

namespace examples::sparse_cnn {

/// PruneFL counts in rounds of this many steps.
inline constexpr std::int64_t kRoundSteps = 5;

enum class Augmentation : std::uint8_t { none, padded_crop, resized_crop };

struct Architecture {
  std::string name;
  Model (*make)(std::int64_t channels, std::int64_t side, std::int64_t classes);
  std::int64_t channels, side, classes;  ///< The sizes of the network's own data set.
  Loss loss;
  double lr;
  /// The rate halves over 10,000 rounds, in stairs of this many. With 0 it stays.
  std::int64_t stair_rounds = 0;
  Augmentation augmentation = Augmentation::none;
  std::vector<float> mean = {0}, stddev = {1};
  /// The first convolution, which has few weights and no input gradient, and ResNet's shortcuts.
  std::vector<std::string> never_pruned = {"features.0"};
  // A step on a Raspberry Pi 4: its fixed part, and what a kept weight of each other layer adds.
  double fixed_seconds;
  std::vector<double> microseconds_per_weight = {};

  bool is_prunefls() const { return !microseconds_per_weight.empty(); }
};

const std::vector<Architecture>& architectures();

}  // namespace examples::sparse_cnn
