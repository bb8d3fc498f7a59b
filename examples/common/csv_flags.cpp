// Turns the CSV flags into the reader's options.
#include "common/csv_flags.h"

namespace examples {

void CsvFlags::add_to(CommandLine& flags, const std::string& prefix, const std::string& file) {
  flags.set_role(Role::free);
  flags.add(prefix + "encoding", encoding, "NAME",
            "Of " + file + " that is not UTF-8, as windows-1252");
  flags.add_choice(prefix + "header", header, "auto|yes|no", "Whether " + file + " has one");
  flags.add_checked(
      prefix + "separator", separator, "auto|tab|CHARACTER",
      [](const std::string& text) { return text == "auto" || text == "tab" || text.size() == 1; },
      "Between the fields of " + file);
  flags.add_choice(prefix + "decimal-mark", decimal_mark, "auto|point|comma", "In " + file);
  flags.add(prefix + "skip-lines", skip_lines, 0, 1 << 30, "Above the table in " + file);
  flags.add_switch(prefix + "no-quotes", no_quotes, "A quotation mark in " + file + " is text");
  flags.add_switch(prefix + "line-breaks", line_breaks, "Quoted fields in " + file + " span lines");
}

reprise::data::CsvOptions CsvFlags::options() const {
  reprise::data::CsvOptions csv{
      .quotes = !no_quotes, .line_breaks = line_breaks, .encoding = encoding};
  if (skip_lines > 0) csv.skip_lines = skip_lines;
  if (header != "auto") csv.header = header == "yes";
  if (separator != "auto") csv.separator = separator == "tab" ? '\t' : separator[0];
  if (decimal_mark != "auto") csv.decimal_mark = decimal_mark == "point" ? '.' : ',';
  return csv;
}

}  // namespace examples
