// Detection of a CSV file's dialect and header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "reprise/data/csv.h"
#include "tables/row.h"
#include "tables/text_buffer.h"

namespace reprise::detail {

/// How a table is written.
struct CsvLayout {
  CsvDialect dialect;
  std::size_t columns = 0;
  std::int64_t first_line = 1;
  bool has_header = false;
  std::optional<char> decimal_mark = std::nullopt;  ///< Nothing while no number has shown it.
};

/// Settles what the options leave open by looking at the first rows, and moves `input` to the
/// start of the table. Throws if the rows allow two answers.
CsvLayout detect_layout(TextBuffer& input, const data::CsvOptions& options);

}  // namespace reprise::detail
