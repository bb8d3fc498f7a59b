// A ResNet-18 or ResNet-50 from timm, torchvision or transformers.
#pragma once

#include <filesystem>

#include "options.h"

namespace examples::sparse_cnn {

/// Gives the options the network of --pretrained and, where no flag has, its preprocessing. Returns
/// the file of its weights.
std::filesystem::path adopt_pretrained(Options& options, const CommandLine& flags);

/// From the names of transformers to torchvision's, which stay as they are.
nn::LoadOptions from_transformers();

/// Loads all but the head.
void load_backbone(Model& model, const std::filesystem::path& file);

}  // namespace examples::sparse_cnn
