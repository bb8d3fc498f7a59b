// Reads a model's config.json, and finds its weights.
#include "common/pretrained.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "reprise/core/detail/bounded_json.h"
#include "reprise/data/text_file.h"

namespace examples {

struct ModelConfig::Tree {
  nlohmann::json root;

  /// Null if it is absent.
  const nlohmann::json& at(const std::string& key) const {
    static const nlohmann::json none;
    const nlohmann::json::json_pointer path("/" + key);
    return root.contains(path) ? root.at(path) : none;
  }

  std::string complaint(const std::string& key, const std::string& expected) const {
    constexpr std::size_t kShown = 80;
    return fmt::format(
        "{} is {}, but must be {}.", key,
        at(key).is_null() ? "missing" : at(key).dump(-1, ' ', true).substr(0, kShown), expected);
  }
};

ModelConfig::ModelConfig(std::string json, std::string name)
    : json_(std::move(json)),
      name_(std::move(name)),
      tree_(std::make_shared<Tree>(
          Tree{reprise::detail::BoundedJson<nlohmann::json>::parse(json_, name_)})) {
  if (!tree_->root.is_object()) fail("it holds no object of settings.");
}

ModelConfig ModelConfig::read(const std::filesystem::path& file) {
  return {reprise::data::read_text(file), file.string()};
}

bool ModelConfig::has(const std::string& key) const { return !tree_->at(key).is_null(); }

std::string ModelConfig::text(const std::string& key,
                              const std::optional<std::string>& fallback) const {
  if (fallback && !has(key)) return *fallback;
  if (!tree_->at(key).is_string()) fail(tree_->complaint(key, "a text"));
  return tree_->at(key);
}

std::int64_t ModelConfig::size(const std::string& key, std::optional<std::int64_t> fallback,
                               std::int64_t most) const {
  if (fallback && !has(key)) return *fallback;
  const nlohmann::json& value = tree_->at(key);
  if (value.is_number_integer() && value >= 1 && value <= most) return value;
  fail(tree_->complaint(key, fmt::format("a whole number from 1 to {}", most)));
}

double ModelConfig::number(const std::string& key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  if (!tree_->at(key).is_number()) fail(tree_->complaint(key, "a number"));
  return tree_->at(key);
}

std::vector<double> ModelConfig::numbers(const std::string& key) const {
  if (!tree_->at(key).is_array()) fail(tree_->complaint(key, "a list of numbers"));
  std::vector<double> values(tree_->at(key).size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = number(fmt::format("{}/{}", key, i));
  return values;
}

std::string ModelConfig::choice(const std::string& key, const std::string& choices) const {
  std::string value = text(key, choices.substr(0, choices.find('|')));
  if (value.find('|') == std::string::npos &&
      ("|" + choices + "|").find("|" + value + "|") != std::string::npos) {
    return value;
  }
  fail(fmt::format("{} {:?} is not supported, only {}.", key, value, choices));
}

void ModelConfig::require(const std::string& key, const std::string& value) const {
  if (!has(key) || tree_->at(key) == nlohmann::json::parse(value)) return;
  fail(tree_->complaint(key, value) + " Other values change the result, and are not supported.");
}

void ModelConfig::fail(const std::string& cause) const {
  throw reprise::Error(fmt::format("{}: {}", name_, cause));
}

ModelConfig pretrained_config(const std::filesystem::path& folder) {
  if (!exists(folder / "config.json")) {
    throw reprise::Error(fmt::format(
        "--pretrained {}: there is no config.json. Name a model's folder, as \"hf download "
        "NAME --local-dir FOLDER\" makes it.",
        folder.string()));
  }
  ModelConfig config = ModelConfig::read(folder / "config.json");
  for (const char* key : {"quantization_config", "auto_map"}) config.require(key, "null");
  config.require("pruned_heads", "{}");
  return config;
}

std::filesystem::path weights_in(const std::filesystem::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (exists(folder / name)) return folder / name;
  }
  throw reprise::Error(
      fmt::format("--pretrained {}: there is no model.safetensors or pytorch_model.bin. Download "
                  "the weights too.",
                  folder.string()));
}

void require_weights(const reprise::TensorMap& weights, double values, const ModelConfig& config) {
  double found = 0;
  for (const auto& [name, x] : weights) found += static_cast<double>(x.numel());
  if (values <= 2 * found) return;
  config.fail(fmt::format("it describes about {:.0f} weights, but the model's file has {:.0f}.",
                          values, found));
}

void load_weights(reprise::ModelRef model, const reprise::TensorMap& weights,
                  const std::filesystem::path& file, const reprise::nn::LoadOptions& options) try {
  reprise::nn::load_state_dict(model, weights, options);
} catch (const reprise::Error& error) {
  throw reprise::Error(fmt::format("{}: {}", file.string(), error.what()));
}

}  // namespace examples
