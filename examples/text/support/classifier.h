// A model with its tokenizer and its classes.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "../model.h"
#include "classes.h"
#include "hold_out.h"

namespace examples::text {

/// All that classifying a text takes. It is saved as one safetensors file.
struct Classifier {
  reprise::data::Tokenizer tokenizer;
  Classes classes;
  Model model;
  HoldOut hold_out = HoldOut::by_text;
  /// What it was trained on: the columns, and if no text was held out, their fingerprint.
  reprise::Metadata description = {};

  /// `dropout` is for further training.
  static Classifier load(const std::filesystem::path& file, double dropout);
  void save(const std::filesystem::path& file) const;

  /// The probability of each class.
  std::vector<double> probabilities(const std::string& text) const;
};

}  // namespace examples::text
