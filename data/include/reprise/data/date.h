// Calendar dates and periods, for daily time series.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace reprise::data {

/// How to read a date such as 01/02/2024.
enum class DateOrder : std::uint8_t { day_first, month_first };

struct CalendarDay {
  int year = 1970;
  int month = 1;  ///< From 1.
  int day = 1;    ///< From 1.
};

/// A day of the Gregorian calendar. Adding and subtracting count in days.
class Date {
 public:
  /// 1970-01-01
  constexpr Date() = default;

  /// Returns nothing if there is no such day, or if the year does not have four digits.
  static std::optional<Date> of(const CalendarDay& day);
  /// Takes 2024-02-01, 20240201, 1 Feb 2024 and February 1, 2024, with any of "-/." between the
  /// parts and an optional time after them. 01/02/2024 is taken only if `order` is given.
  static std::optional<Date> parse(std::string_view text,
                                   std::optional<DateOrder> order = std::nullopt);

  CalendarDay calendar() const;

  friend constexpr Date operator+(Date date, std::int64_t days) {
    date.days_ += days;
    return date;
  }
  friend constexpr Date operator-(Date date, std::int64_t days) { return date + -days; }
  friend constexpr std::int64_t operator-(Date a, Date b) { return a.days_ - b.days_; }
  friend constexpr auto operator<=>(Date, Date) = default;

 private:
  std::int64_t days_ = 0;
};

/// "2024-02-01"
std::string to_string(Date date);

/// The days from `first` to `last`, both included.
struct Period {
  Date first, last;

  std::int64_t days() const { return last < first ? 0 : last - first + 1; }
  bool contains(Date date) const { return first <= date && date <= last; }
};

}  // namespace reprise::data
