// Tells numbers from categories, and gathers their statistics as the rows pass.
#include "datasets/tabular/column_reader.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reprise/kernels/detail/fail.h"
#include "tables/numbers.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

constexpr std::size_t kMostCategories = 1000;

}  // namespace

ColumnReader::ColumnReader(std::size_t place, data::TableColumn known, State state, bool is_target)
    : column(std::move(known)), place_(place), state_(state), is_target_(is_target) {
  for (const std::string& category : column.categories) {
    codes_.emplace(category, place_of_code_.emplace_back(place_of_code_.size()));
  }
}

double ColumnReader::read(const data::CsvReader& csv, bool ignores_unknown) {
  if (csv.is_missing(place_)) {
    if (is_target_ && !column.is_categorical)
      csv.fail(fmt::format("the target {} is missing. Remove the row.", excerpt(column.name)));
    return NAN;
  }
  if (state_ == State::undecided) {
    column.is_categorical = !is_number(csv.text(place_));
    state_ = State::guessed;
  }
  ++count;
  return column.is_categorical ? code_in(csv, ignores_unknown && !is_target_) : number_in(csv);
}

void ColumnReader::fit(const std::filesystem::path& path, bool standardizes) {
  if (column.is_categorical) return sort_categories(path);
  const auto rows = static_cast<double>(std::max<std::int64_t>(count, 1));
  column.mean = first_ + sum_ / rows;
  if (!standardizes || is_target_) return;
  const double deviation = std::sqrt(std::max(squares_ - sum_ * sum_ / rows, 0.) / rows);
  column.shift = column.mean;
  column.scale = deviation > 0 ? deviation : 1;
}

std::pair<std::size_t, float> ColumnReader::encode(double value) const {
  if (!column.is_categorical) {
    return {0, static_cast<float>(((std::isnan(value) ? column.mean : value) - column.shift) /
                                  column.scale)};
  }
  if (std::isnan(value)) return {0, 0};
  return {place_of_code_[static_cast<std::size_t>(value)], 1};
}

double ColumnReader::number_in(const data::CsvReader& csv) try {
  const double number = csv.number(place_);
  if (std::abs(number) > std::numeric_limits<float>::max())
    csv.fail("the number is too large for float32.");
  if (count == 1) first_ = number;
  sum_ += number - first_;
  squares_ += (number - first_) * (number - first_);
  zeros += number == 0 ? 1 : 0;
  ones += number == 1 ? 1 : 0;
  return number;
} catch (const Error& error) {
  if (state_ == State::fitted) throw;
  fail("{} If {} holds categories, add it to the option categorical.", error.what(),
       excerpt(column.name));
}

double ColumnReader::code_in(const data::CsvReader& csv, bool ignores_unknown) {
  const std::string_view field = trim(csv.text(place_));
  if (const auto found = codes_.find(field); found != codes_.end())
    return static_cast<double>(found->second);
  // pandas writes 1 as 1.0 in a column with gaps.
  std::string name = composed(field);
  if (name.ends_with(".0") && parse_plain_number(name)) name.resize(name.size() - 2);
  if (!codes_.contains(name)) {
    if (state_ == State::fitted) {
      if (ignores_unknown) return NAN;
      csv.fail(fmt::format(
          "{} is not a category that {} had in training.{}", excerpt(name), excerpt(column.name),
          is_target_ ? "" : " To take it as missing, set the option ignore_unknown."));
    }
    if (column.categories.size() == kMostCategories) {
      csv.fail(fmt::format(
          "{} has over {} categories. If it holds names or ids, list it among the ignored columns.",
          excerpt(column.name), kMostCategories));
    }
    if (state_ == State::guessed) require_one_spelling(csv, name);
    codes_[name] = column.categories.size();
    column.categories.push_back(name);
  }
  return static_cast<double>(codes_[std::string(field)] = codes_[name]);
}

/// "Oslo" and "OSLO" are a slip of the hand; "A" and "a" may well be two categories.
void ColumnReader::require_one_spelling(const data::CsvReader& csv, const std::string& name) {
  const std::string& known = spellings_.try_emplace(fold_class_name(name), name).first->second;
  if (known == name || name.size() == 1) return;
  csv.fail(fmt::format(
      "{} in {} is spelled {} above. Spell them alike, or to keep both add the column to "
      "the option categorical.",
      excerpt(name), excerpt(column.name), excerpt(known)));
}

void ColumnReader::sort_categories(const std::filesystem::path& path) {
  std::vector<std::string>& names = column.categories;
  const auto numbers = std::ranges::count_if(names, is_number);
  if (state_ == State::guessed && 2 * numbers > std::ssize(names)) {
    fail(
        "{}: the column {} holds mostly numbers, but also {}. Empty those fields, or add it "
        "to the option categorical.",
        path.string(), excerpt(column.name), excerpt(names[0]));
  }
  std::ranges::sort(names, {}, [](const std::string& name) {
    return std::pair<double, std::string_view>(parse_plain_number(name).value_or(INFINITY), name);
  });
  place_of_code_.resize(names.size());
  for (std::size_t place = 0; place < names.size(); ++place)
    place_of_code_[codes_[names[place]]] = place;
}

}  // namespace reprise::detail
