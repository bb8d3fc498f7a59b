// The flags that describe a CSV file's dialect.
#pragma once

#include <cstdint>
#include <string>

#include "common/command_line.h"
#include "reprise/data/csv.h"

namespace examples {

/// The flags that say how to read a table, where the reader cannot tell.
struct CsvFlags {
  std::string encoding;
  std::string header = "auto";
  std::string separator = "auto";
  std::string decimal_mark = "auto";
  std::int64_t skip_lines = 0;
  bool no_quotes = false;
  bool line_breaks = false;

  /// `prefix` starts each flag, and `file` names the table in the help.
  void add_to(CommandLine& flags, const std::string& prefix = "--",
              const std::string& file = "a CSV file");
  reprise::data::CsvOptions options() const;
};

}  // namespace examples
