// Rules that find a model which cannot learn as it stands, however fast it runs.
#include <fmt/ranges.h>

#include <algorithm>

#include "explain/problems.h"

namespace reprise::detail {

std::vector<Finding> learning_problems(const Profile& profile) {
  // A mean cross-entropy starts near the logarithm of the number of classes. Other losses have
  // their targets' scale, or are sums, and so get more room.
  constexpr double kHugeCrossEntropy = 50;
  constexpr double kHugeLoss = 1e4;
  const bool classifies = std::ranges::count(profile.ops, "cross_entropy", &OpProfile::op) > 0;

  std::vector<Finding> findings;
  const auto loss = std::ranges::find_if(profile.curves, [](const Curve& curve) {
    return (curve.name == "loss" || curve.name == "train/loss") && !curve.points.empty();
  });
  if (loss != profile.curves.end() &&
      loss->points[0].second >= (classifies ? kHugeCrossEntropy : kHugeLoss)) {
    findings.push_back(
        {Cause::huge_loss, "the first loss is huge, so the data is probably not scaled",
         fmt::format("It is {:.3g}, where a mean loss on scaled data starts at about 1 to 10.",
                     loss->points[0].second),
         "Standardise each column of the inputs, and a regression's targets: subtract its mean, "
         "and divide by its standard deviation. If the loss is a sum, record its mean."});
  }
  if (!profile.emptied_layers.empty()) {
    findings.push_back(
        {Cause::emptied_layer, "pruning has left a layer with no weights",
         fmt::format("No signal and no gradient passes through {}.",
                     printable(fmt::format("{}", fmt::join(profile.emptied_layers, ", ")))),
         "Prune to a higher density, or name that layer in PruneOptions::except."});
  }
  return findings;
}

}  // namespace reprise::detail
