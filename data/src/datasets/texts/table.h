// A table of labelled text, and the choice of its label and text columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "reprise/data/labeled_text.h"

namespace reprise::detail {

/// A file of text, read whole or up to a limit, so that its columns can be judged by many rows.
struct TextTable {
  TextTable(const std::filesystem::path& path, const data::LabeledTextOptions& options,
            std::size_t most_rows = SIZE_MAX);

  /// The column's name, or else its number from 1.
  std::string name_of(std::size_t column) const;

  std::string file;
  data::CsvOptions reading;
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> columns;
  std::vector<std::int64_t> lines;  ///< The line on which each row starts.
};

struct TextColumns {
  std::size_t label;
  std::vector<std::size_t> texts;
  std::optional<std::size_t> id;
};

/// Settles what the options leave open. Throws if the table allows two answers, or none.
TextColumns choose_columns(const TextTable& table, const data::LabeledTextOptions& options);
/// Likewise, for a table that need have no label.
TextColumns choose_text_columns(const TextTable& table, const data::LabeledTextOptions& options,
                                const std::vector<std::string>& preferred);

/// Appends a column's field to a row's text.
void append_part(std::string& text, std::string_view part);

}  // namespace reprise::detail
