#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "io/strings.h"

namespace reprise::detail {

/// What is left of a class's name without the slips of a hand: letter case, a final period, a
/// no-break space, and the full-width letters of East Asian keyboards.
inline std::string fold_class_name(std::string_view name) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  constexpr std::string_view kFirstWide = "\uFF01", kLastWide = "\uFF5E";  // From '!' to '~'.
  std::string narrow;
  while (!name.empty()) {
    std::size_t length = 1;
    if (const std::string_view wide = name.substr(0, kFirstWide.size());
        wide.size() == kFirstWide.size() && wide >= kFirstWide && wide <= kLastWide) {
      narrow += static_cast<char>(' ' + ((wide[1] & 1) << 6 | (wide[2] & 0x3F)));
      length = wide.size();
    } else if (name.starts_with(kNoBreakSpace)) {
      narrow += ' ';
      length = kNoBreakSpace.size();
    } else {
      narrow += name[0];
    }
    name.remove_prefix(length);
  }
  std::string folded = lower_case(trim(narrow));
  if (folded.size() > 1 && folded.ends_with('.')) folded.pop_back();
  return folded;
}

}  // namespace reprise::detail
