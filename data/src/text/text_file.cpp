// Reads a text file whole.
#include "reprise/data/text_file.h"

#include <algorithm>

#include "tables/strings.h"
#include "tables/text_buffer.h"

namespace reprise::data {

std::string read_text(const std::filesystem::path& path, const TextOptions& options) {
  detail::TextBuffer input(path, options.encoding);
  std::string text(input.text());
  while (!input.holds_end()) {
    input.consume(input.text().size(), std::ranges::count(input.text(), '\n'));
    input.extend();
    text += input.text();
  }
  auto kept = text.begin();
  std::int64_t number = 1;
  for (std::string_view rest = text; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    const bool has_end = line.size() < rest.size();
    rest.remove_prefix(line.size() + (has_end ? 1 : 0));
    if (!detail::is_text(line)) {
      detail::fail_at(input.name(), number,
                      "{} is not UTF-8. Save the file as UTF-8. Or set the option encoding.",
                      detail::excerpt(line));
    }
    if (has_end && line.ends_with('\r')) line.remove_suffix(1);
    std::char_traits<char>::move(std::to_address(kept), line.data(), line.size());
    kept += std::ssize(line);
    if (has_end) *kept++ = '\n';
  }
  text.erase(kept, text.end());
  return text;
}

}  // namespace reprise::data
