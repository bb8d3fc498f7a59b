// Reads which ResNet a folder holds and how its images are prepared, and loads its weights.
#include "pretrained_resnet.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "common/pretrained.h"

namespace examples::sparse_cnn {
namespace {

namespace fs = std::filesystem;
using namespace reprise;
using FlagValues = std::map<std::string, std::string>;

std::string list_in(const ModelConfig& config, const std::string& key) {
  return fmt::to_string(fmt::join(config.numbers(key), ","));
}

FlagValues flags_of_timm(const ModelConfig& config) {
  config.require("model_args", "{}");
  config.require("global_pool", R"("avg")");
  config.require("pretrained_cfg/crop_mode", R"("center")");
  config.require("pretrained_cfg/input_size/0", "3");
  config.require("pretrained_cfg/input_size/2",
                 std::to_string(config.size("pretrained_cfg/input_size/1")));
  return {{"--model", config.choice("architecture", "resnet18|resnet50")},
          {"--size", std::to_string(config.size("pretrained_cfg/input_size/1"))},
          {"--mean", list_in(config, "pretrained_cfg/mean")},
          {"--stddev", list_in(config, "pretrained_cfg/std")},
          {"--crop-fraction", fmt::to_string(config.number("pretrained_cfg/crop_pct", 0.875))},
          {"--interpolation", config.choice("pretrained_cfg/interpolation", "bicubic|bilinear")}};
}

FlagValues flags_of_transformers(const ModelConfig& config, const fs::path& folder) {
  constexpr double kPillowsBilinear = 2, kPillowsBicubic = 3;
  constexpr std::int64_t kLeastUncropped = 384;
  if (!config.has("model_type")) config.fail("it names no architecture, such as resnet18.");
  config.choice("model_type", "resnet");
  const bool is_deep = config.choice("layer_type", "bottleneck|basic") == "bottleneck";
  config.require("depths", is_deep ? "[3,4,6,3]" : "[2,2,2,2]");
  config.require("hidden_act", R"("relu")");
  config.require("downsample_in_first_stage", "false");
  config.require("downsample_in_bottleneck", "false");
  const ModelConfig images = ModelConfig::read(folder / "preprocessor_config.json");
  for (const char* step : {"do_resize", "do_rescale", "do_normalize"}) images.require(step, "true");
  const std::int64_t size =
      images.size(images.has("size/shortest_edge") ? "size/shortest_edge" : "size");
  if (size >= kLeastUncropped)
    images.fail("a size from 384 on, where images are stretched, is not supported.");
  const bool is_linear = images.number("resample", kPillowsBicubic) == kPillowsBilinear;
  if (!is_linear) images.require("resample", "3");
  return {{"--model", is_deep ? "resnet50" : "resnet18"},
          {"--size", std::to_string(size)},
          {"--mean", list_in(images, "image_mean")},
          {"--stddev", list_in(images, "image_std")},
          {"--crop-fraction", fmt::to_string(images.number("crop_pct", 0.875))},
          {"--interpolation", is_linear ? "bilinear" : "bicubic"}};
}

/// torchvision's weights come as one file. Those of ResNet-50's second recipe are known by name.
FlagValues flags_of_torchvision(const fs::path& file) {
  const TensorMap weights = load_tensors(file);
  if (!weights.contains("layer4.1.conv2.weight") ||
      weights.contains(weights.contains("layer1.0.conv3.weight") ? "layer3.6.conv1.weight"
                                                                 : "layer1.2.conv1.weight")) {
    throw Error(fmt::format("--pretrained {}: this is no ResNet-18 or ResNet-50.", file.string()));
  }
  return {{"--model", weights.contains("layer1.0.conv3.weight") ? "resnet50" : "resnet18"},
          {"--size", "224"},
          {"--crop-fraction", file.stem() == "resnet50-11ad3fa6" ? "0.9655" : "0.875"}};
}

/// The path if it is a file, or the one .pth file of a folder that has no config. Else it is empty.
fs::path torchvision_file(const fs::path& path) {
  if (fs::is_regular_file(path)) return path;
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(path, ignored)) {
    if (file.extension() == ".pth") files.push_back(file);
  }
  return files.size() == 1 && !exists(path / "config.json") ? files[0] : fs::path();
}

}  // namespace

fs::path adopt_pretrained(Options& options, const CommandLine& flags) {
  const fs::path file = torchvision_file(options.pretrained);
  FlagValues values;
  if (!file.empty()) {
    values = flags_of_torchvision(file);
  } else {
    const ModelConfig config = pretrained_config(options.pretrained);
    values = config.has("architecture") ? flags_of_timm(config)
                                        : flags_of_transformers(config, options.pretrained);
  }
  options.recipe = "finetune";
  for (const auto& [flag, value] : values) {
    if (flags.has(flag) || flags.set(flag, value)) continue;
    throw Error(fmt::format("--pretrained {}: it asks for {} {}, which is not supported.",
                            options.pretrained, flag, value));
  }
  return file.empty() ? weights_in(options.pretrained) : file;
}

nn::LoadOptions from_transformers() {
  nn::LoadOptions names{.rename_patterns = {{R"(^resnet\.)", ""},
                                            {R"(^embedder\.embedder)", "layer.0"},
                                            {R"(shortcut\.convolution)", "downsample.0"},
                                            {R"(shortcut\.normalization)", "downsample.1"},
                                            {R"(^classifier\.1)", "fc"}}};
  for (int i = 0; i < 4; ++i) {  // There they count from 0.
    names.rename_patterns.insert(
        names.rename_patterns.end(),
        {{fmt::format(R"(^encoder\.stages\.{}\.layers)", i), fmt::format("layer{}", i + 1)},
         {fmt::format(R"(layer\.{}\.convolution)", i), fmt::format("conv{}", i + 1)},
         {fmt::format(R"(layer\.{}\.normalization)", i), fmt::format("bn{}", i + 1)}});
  }
  return names;
}

void load_backbone(Model& model, const fs::path& file) {
  TensorMap weights = load_tensors(file);
  std::erase_if(weights, [](const auto& entry) { return entry.first.starts_with("classifier."); });
  for (const auto& [name, x] : nn::state_dict(std::get<ResNet>(model.network).fc))
    weights["fc." + name] = x;
  load_weights(model, weights, file, from_transformers());
}

}  // namespace examples::sparse_cnn
