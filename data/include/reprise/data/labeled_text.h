// Text classification datasets, read from a CSV file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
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
  std::string id_column = {};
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
  /// What a column with a name such as "id" holds, or else the rows' numbers from 1, as "row".
  std::vector<std::string> ids = {};
  std::string id_column = {};
};

/// Reads a CSV file with a text and its class in each row.
LabeledText read_labeled_text(const std::filesystem::path& path,
                              const LabeledTextOptions& options = {});

struct TextReaderOptions {
  std::vector<std::string> text_columns = {};  ///< As in `LabeledTextOptions`.
  /// Those that a model was trained on. They serve if the file has them, and else detection does.
  std::vector<std::string> preferred_columns = {};
  std::string id_column = {};
  CsvOptions csv = {};
};

struct TextRow {
  std::string id, text;  ///< The text may be empty.
};

/// Reads texts that need no labels, in memory that does not grow with the file. The columns are
/// judged by the first rows. A .txt file has a text on each line, unless a separator is given.
class TextReader {
 public:
  explicit TextReader(const std::filesystem::path& path, const TextReaderOptions& options = {});
  TextReader(TextReader&&) noexcept;
  TextReader& operator=(TextReader&&) noexcept;
  ~TextReader();

  /// As in `LabeledText`.
  const std::vector<std::string>& text_columns() const;
  const std::string& id_column() const;

  /// Nothing at the end of the file.
  std::optional<TextRow> next();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace reprise::data
