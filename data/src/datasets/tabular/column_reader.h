// Reads one column of a table as numbers or categories, and fits its encoding.
#pragma once

#include <cstddef>
#include <map>
#include <utility>

#include "reprise/data/table.h"

namespace reprise::detail {

class ColumnReader {
 public:
  enum class State : std::uint8_t { undecided, guessed, declared, fitted };

  ColumnReader(std::size_t place, data::TableColumn known, State state, bool is_target = false);

  /// The current row's value: a number, the code of a category, or NaN for a gap.
  double read(const data::CsvReader& csv, bool ignores_unknown = false);
  /// After the last row: completes `column` from all that was read.
  void fit(const std::filesystem::path& path, bool standardizes);

  /// The features that the column becomes.
  std::size_t width() const { return column.is_categorical ? column.categories.size() : 1; }
  /// Once it is fitted: which of those features a value sets, and to what.
  std::pair<std::size_t, float> encode(double value) const;

  data::TableColumn column;
  std::int64_t count = 0, zeros = 0, ones = 0;  ///< Of the values that were read, without gaps.

 private:
  double number_in(const data::CsvReader& csv);
  double code_in(const data::CsvReader& csv, bool ignores_unknown);
  void require_one_spelling(const data::CsvReader& csv, const std::string& name);
  void sort_categories(const std::filesystem::path& path);

  std::size_t place_;
  State state_;
  bool is_target_;
  double first_ = 0, sum_ = 0, squares_ = 0;  // The sums are of differences from the first number.
  std::map<std::string, std::size_t, std::less<>> codes_;  // Of each spelling.
  std::map<std::string, std::string> spellings_;           // The first, by the folded name.
  std::vector<std::size_t> place_of_code_;
};

}  // namespace reprise::detail
