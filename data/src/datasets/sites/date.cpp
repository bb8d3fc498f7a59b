// Parses and formats Gregorian dates.
#include "reprise/data/date.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <memory>

#include "tables/strings.h"

namespace reprise::data {
namespace {

using detail::is_digit;

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};

constexpr bool is_letter(char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; }

/// A run of digits or of letters, after any punctuation.
std::string_view take_part(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of("-/., "), text.size()));
  const auto is_like_first = !text.empty() && is_digit(text[0]) ? is_digit : is_letter;
  const std::string_view part(text.begin(), std::ranges::find_if_not(text, is_like_first));
  text.remove_prefix(part.size());
  return part;
}

/// Returns 0, which no date has, if the part is not a number.
int number_in(std::string_view part) {
  int number = 0;
  std::from_chars(std::to_address(part.begin()), std::to_address(part.end()), number);
  return number;
}

/// The month from 1, or 0 if the part names no month.
int month_named(std::string_view part) {
  if (part.size() < 3 || is_digit(part[0])) return 0;
  const std::string name = detail::lower_case(part);
  for (int month = 0; month < 12; ++month) {
    if (kMonths[month].starts_with(name)) return month + 1;
  }
  return 0;
}

bool is_time_or_nothing(std::string_view text) {
  return text.empty() || (text.size() > 1 && (text[0] == ' ' || text[0] == 'T') &&
                          is_digit(text[1]) && text.find(':') != std::string_view::npos);
}

std::optional<CalendarDay> arrange(const std::array<std::string_view, 3>& parts,
                                   std::optional<DateOrder> order) {
  const int first = number_in(parts[0]);
  const int second = number_in(parts[1]);
  const int third = number_in(parts[2]);
  const int named = month_named(parts[1]);
  if (parts[0].size() == 4 && first > 0) return {{first, named > 0 ? named : second, third}};
  if (named > 0) return {{third, named, first}};
  if (const int leading = month_named(parts[0]); leading > 0) return {{third, leading, second}};
  if (order == DateOrder::day_first) return {{third, second, first}};
  if (order == DateOrder::month_first) return {{third, first, second}};
  return std::nullopt;
}

}  // namespace

std::optional<Date> Date::of(const CalendarDay& day) {
  // The standard's types wrap around, so 257 would be January.
  const bool in_range = day.year >= 1000 && day.year <= 9999 && day.month >= 1 && day.month <= 12 &&
                        day.day >= 1 && day.day <= 31;
  if (!in_range) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(day.year) / day.month / day.day;
  if (!date.ok()) return std::nullopt;
  return Date() + std::chrono::sys_days(date).time_since_epoch().count();
}

std::optional<Date> Date::parse(std::string_view text, std::optional<DateOrder> order) {
  text = detail::trim(text);
  if (text.starts_with('-')) return std::nullopt;
  const std::string_view first = take_part(text);
  const bool is_compact = first.size() == 8 && is_digit(first[0]);
  const auto parts = is_compact
                         ? std::array{first.substr(0, 4), first.substr(4, 2), first.substr(6)}
                         : std::array{first, take_part(text), take_part(text)};
  const std::optional<CalendarDay> day = arrange(parts, order);
  return day && is_time_or_nothing(text) ? of(*day) : std::nullopt;
}

CalendarDay Date::calendar() const {
  const std::chrono::year_month_day date = std::chrono::sys_days(std::chrono::days(days_));
  return {static_cast<int>(date.year()), static_cast<int>(static_cast<unsigned>(date.month())),
          static_cast<int>(static_cast<unsigned>(date.day()))};
}

std::string to_string(Date date) {
  const auto [year, month, day] = date.calendar();
  return fmt::format("{:04}-{:02}-{:02}", year, month, day);
}

}  // namespace reprise::data
