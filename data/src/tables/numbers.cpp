// Parses numbers with either decimal mark and with grouped digits, whatever the locale.
#include "tables/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <string>

#include "tables/strings.h"

namespace reprise::detail {
namespace {

constexpr std::string_view kTypographicMinus = "\u2212";
/// Thousands separators besides the point or comma: spaces of three widths, and the Swiss
/// apostrophe.
constexpr std::string_view kGroupMarks[] = {"\u00A0", "\u202F", "\u2009", " ", "'", "\u2019"};
constexpr std::string_view kGapMarks[] = {"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null"};

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_group_mark(std::string_view& text, char decimal_mark) {
  return take(text, decimal_mark == '.' ? "," : ".") ||
         std::ranges::any_of(kGroupMarks, [&](std::string_view mark) { return take(text, mark); });
}

}  // namespace

std::optional<double> parse_plain_number(std::string_view text) {
  double value = 0;
  const char* end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  text = trim(text);
  std::string plain;
  if (take(text, "-") || take(text, kTypographicMinus)) {
    plain = "-";
  } else {
    take(text, "+");
  }

  const std::string_view leading = take_digits(text);
  plain += leading;
  if (!leading.empty() && leading.size() <= 3 && leading[0] != '0') {
    while (take_group_mark(text, decimal_mark)) {
      const std::string_view group = take_digits(text);
      if (group.size() != 3) return std::nullopt;
      plain += group;
    }
  }
  if (take(text, {&decimal_mark, 1})) {
    plain += '.';
    plain += take_digits(text);
  }
  if (!text.empty() && text[0] != 'e' && text[0] != 'E') return std::nullopt;
  return parse_plain_number(plain += text);
}

bool is_number(std::string_view text) {
  return parse_plain_number(text) || parse_number(text, '.') || parse_number(text, ',');
}

bool is_gap(std::string_view text) {
  constexpr std::size_t kLongestMark = 4;
  text = trim(text);
  if (text.empty()) return true;
  if (text.size() > kLongestMark || is_digit(text[0])) return false;
  return std::ranges::find(kGapMarks, lower_case(text)) != std::end(kGapMarks);
}

}  // namespace reprise::detail
