// A GPT with its tokenizer: new, from a model's folder, or from the one file that --save writes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "../model.h"

namespace examples::gpt {

struct LanguageModel {
  reprise::data::Tokenizer tokenizer;
  Gpt model;
  std::string config;  ///< A config.json that describes `model`.

  // `dropout` replaces all of the config's.
  static LanguageModel from_pretrained(const std::filesystem::path& folder,
                                       std::optional<double> dropout = {});
  static LanguageModel load(const std::filesystem::path& file, std::optional<double> dropout = {});
  /// With random weights. The vocabulary is the tokenizer's.
  static LanguageModel make(const reprise::data::Tokenizer& tokenizer, const Config& sizes);

  void save(const std::filesystem::path& file) const;

  /// The token that ends a text, and that an empty prompt stands for.
  std::optional<std::int32_t> end_of_text() const;
};

}  // namespace examples::gpt
