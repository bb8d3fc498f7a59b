// A model's folder, as Hugging Face publishes it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "reprise/nn/state.h"

namespace examples {

/// A config.json. A key within another is written as "outer/inner", and null counts as absent.
/// Errors name the file and the key.
class ModelConfig {
 public:
  ModelConfig(std::string json, std::string name);
  static ModelConfig read(const std::filesystem::path& file);

  bool has(const std::string& key) const;
  // Without a fallback the key must be there.
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  /// A whole number from 1 to `most`.
  std::int64_t size(const std::string& key, std::optional<std::int64_t> fallback = {},
                    std::int64_t most = 1 << 24) const;
  double number(const std::string& key, std::optional<double> fallback = {}) const;
  std::vector<double> numbers(const std::string& key) const;
  /// One of `choices`, as in "gelu|relu". Left out, it is the first.
  std::string choice(const std::string& key, const std::string& choices) const;

  /// Refuses a key that is there with another value than this one, which is written as JSON.
  void require(const std::string& key, const std::string& value) const;
  [[noreturn]] void fail(const std::string& cause) const;

  const std::string& json() const { return json_; }

 private:
  struct Tree;

  std::string json_, name_;
  std::shared_ptr<const Tree> tree_;
};

/// The config.json of the folder that --pretrained names.
ModelConfig pretrained_config(const std::filesystem::path& folder);

/// The weights in a model's folder, as safetensors or from PyTorch, whole or in shards.
std::filesystem::path weights_in(const std::filesystem::path& folder);

/// Throws unless the weights hold about so many values. Call it before the model is made, so that
/// a wrong config cannot ask for all the memory.
void require_weights(const reprise::TensorMap& weights, double values, const ModelConfig& config);

/// `load_state_dict`, with errors that name the file.
void load_weights(reprise::ModelRef model, const reprise::TensorMap& weights,
                  const std::filesystem::path& file, const reprise::nn::LoadOptions& options = {});

}  // namespace examples
