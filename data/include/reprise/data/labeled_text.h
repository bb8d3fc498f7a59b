// Text classification datasets, read from a CSV file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "reprise/data/csv.h"

namespace reprise::data {

/// A column is given by its name in the header, or by its number, from 1. What is left out is
/// detected, and where a file allows two answers the reader throws and names the option.
struct LabeledTextOptions {
  std::string label_column = {};
  /// The texts of these columns are joined by spaces, in this order.
  std::vector<std::string> text_columns = {};
  /// The labels of the classes, in order: for a test file, those of the training file. Any other
  /// label is then an error.
  std::vector<std::string> class_names = {};
  CsvOptions csv = {};
};

struct LabeledText {
  std::vector<std::string> texts;
  std::vector<std::int64_t> labels;  ///< Positions in `class_names`.
  /// The labels that occur, as they are written: whole numbers in numerical order, or else words in
  /// byte order.
  std::vector<std::string> class_names;
  /// The columns that were read: names, or numbers if there is no header.
  std::string label_column;
  std::vector<std::string> text_columns;
};

/// Reads a CSV file with a text and its class in each row.
LabeledText read_labeled_text(const std::filesystem::path& path,
                              const LabeledTextOptions& options = {});

}  // namespace reprise::data
