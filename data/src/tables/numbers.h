// Numbers as people write them.
#pragma once

#include <optional>
#include <string_view>

namespace reprise::detail {

/// A finite number as programs write it: "-1.5e3".
std::optional<double> parse_plain_number(std::string_view text);

/// Like `parse_plain_number`, but also takes a plus sign, a typographic minus, or digits grouped in
/// threes: "1.234,5" if the decimal mark is a comma.
std::optional<double> parse_number(std::string_view text, char decimal_mark);

/// What a text means under each decimal mark. "1,234" has two meanings, "1,5" one and "x" none.
struct NumberReadings {
  explicit NumberReadings(std::string_view text)
      : with_point(parse_number(text, '.')), with_comma(parse_number(text, ',')) {}

  bool is_ambiguous() const { return with_point && with_comma && *with_point != *with_comma; }

  /// The decimal mark that this text proves, if any.
  std::optional<char> proven_mark() const {
    if (with_point.has_value() == with_comma.has_value()) return std::nullopt;
    return with_point ? '.' : ',';
  }

  std::optional<double> with_point, with_comma;
};

/// Whether the text is a number under either decimal mark.
bool is_number(std::string_view text);

/// Whether the text is empty, or a mark for a missing value.
bool is_gap(std::string_view text);

}  // namespace reprise::detail
