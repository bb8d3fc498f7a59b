// A model with its tokenizer and its classes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "../bert.h"
#include "classes.h"
#include "corpus.h"
#include "hold_out.h"

namespace examples::text {

/// The model that was trained from nothing, or a pretrained one.
struct Network {
  std::variant<Model, Bert> model;

  void visit_fields(reprise::FieldVisitor& visit) { visit.walk(model); }
  reprise::Tensor operator()(const Batch& batch) const {
    return std::visit([&](const auto& either) { return either(batch); }, model);
  }
};

/// All that classifying a text takes. It is saved as one safetensors file.
struct Classifier {
  reprise::data::Tokenizer tokenizer;
  Classes classes;
  Network network;
  /// The sizes of either model. `max_length` is the most ids that a text keeps.
  Architecture sizes;
  std::string bert_config = {};  ///< The config.json of a Bert.
  HoldOut hold_out = HoldOut::by_text;
  /// What it was trained on: the columns, and if no text was held out, their fingerprint.
  reprise::Metadata description = {};

  /// `dropout` is for further training. Left out, it is the model's usual one.
  static Classifier load(const std::filesystem::path& file, std::optional<double> dropout);
  static Classifier from_pretrained(const std::filesystem::path& folder, const Classes& classes,
                                    std::int64_t max_length, std::optional<double> dropout);
  void save(const std::filesystem::path& file) const;

  bool is_pretrained() const { return !bert_config.empty(); }
  Corpus corpus_of(const reprise::data::LabeledText& texts) const;
  /// The probability of each class.
  std::vector<double> probabilities(const std::string& text, reprise::Device device) const;
};

}  // namespace examples::text
