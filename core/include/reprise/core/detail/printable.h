// Escapes text from outside before it is shown in a terminal.
#pragma once

#include <string>
#include <string_view>

namespace reprise::detail {

/// A user's name with its control characters escaped, which a terminal would otherwise obey.
inline std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string shown;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '\t' || letter == '\n') {
      shown += letter == '\t' ? "\\t" : "\\n";
    } else if (code < 0x20 || code == 0x7f) {
      shown += {'\\', 'x', kDigits[code / 16], kDigits[code % 16]};
    } else {
      shown += letter;
    }
  }
  return shown;
}

}  // namespace reprise::detail
