// A Bert from a model's folder, or from its config.json and saved weights.
#pragma once

#include <filesystem>
#include <optional>

#include "../bert.h"
#include "common/pretrained.h"

namespace examples::text {

/// With random weights. It throws for another architecture, a setting that Bert lacks, or sizes
/// that `weights` cannot fill. `dropout` replaces all of the config's.
Bert make_bert(const ModelConfig& config, const reprise::TensorMap& weights, std::int64_t classes,
               std::optional<double> dropout = {});

/// The classifier is new, and so is the pooler if the folder has none.
Bert read_bert(const std::filesystem::path& folder, std::int64_t classes,
               std::optional<double> dropout = {});

}  // namespace examples::text
