// A table of labelled text, and the choice of its label and text columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "reprise/data/labeled_text.h"

namespace reprise::detail {

/// A file of labelled text, read whole, so that its columns can be judged by all their rows.
struct TextTable {
  TextTable(const std::filesystem::path& path, const data::LabeledTextOptions& options);

  /// The column's name, or else its number from 1.
  std::string name_of(std::size_t column) const;

  std::string file;
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> columns;
  std::vector<std::int64_t> lines;  ///< The line on which each row starts.
};

struct TextColumns {
  std::size_t label;
  std::vector<std::size_t> texts;
};

/// Settles what the options leave open. Throws if the table allows two answers, or none.
TextColumns choose_columns(const TextTable& table, const data::LabeledTextOptions& options);

}  // namespace reprise::detail
