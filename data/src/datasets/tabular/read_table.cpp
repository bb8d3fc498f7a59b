// Reads a table's columns in one pass, fits an encoding to them if there is none, and encodes them.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "reprise/core/creation.h"
#include "reprise/data/node_dataset.h"
#include "reprise/data/table.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/numbers.h"
#include "tables/strings.h"

namespace reprise::data {
namespace {

using detail::excerpt;

constexpr std::size_t kMostCategories = 1000;

/// One column as it is read. A value is a number, or the place of a category, or NaN for a gap.
class ColumnReader {
 public:
  enum class State : std::uint8_t { undecided, guessed, declared, fitted };

  ColumnReader(std::size_t place, TableColumn known, State state, bool is_target)
      : column(std::move(known)), place_(place), state_(state), is_target_(is_target) {
    for (const std::string& category : column.categories) codes_.emplace(category, codes_.size());
  }

  void read(const CsvReader& csv, bool ignores_unknown) {
    if (csv.is_missing(place_)) {
      if (is_target_ && !column.is_categorical)
        csv.fail(fmt::format("the target {} is missing. Remove the row.", excerpt(column.name)));
      return values.push_back(NAN);
    }
    if (state_ == State::undecided) {
      column.is_categorical = !detail::is_number(csv.text(place_));
      state_ = State::guessed;
    }
    values.push_back(column.is_categorical ? code_in(csv, ignores_unknown && !is_target_)
                                           : number_in(csv));
  }

  void fit(const std::filesystem::path& path, bool standardizes) {
    column.is_categorical ? sort_categories(path) : measure(standardizes && !is_target_);
  }

  TableColumn column;
  std::vector<double> values;

 private:
  double number_in(const CsvReader& csv) const try {
    const double number = csv.number(place_);
    if (std::abs(number) > std::numeric_limits<float>::max())
      csv.fail("the number is too large for float32.");
    return number;
  } catch (const Error& error) {
    if (state_ == State::fitted) throw;
    detail::fail("{} If {} holds categories, list it under categorical.", error.what(),
                 excerpt(column.name));
  }

  double code_in(const CsvReader& csv, bool ignores_unknown) {
    const std::string_view field = detail::trim(csv.text(place_));
    if (const auto found = codes_.find(field); found != codes_.end())
      return static_cast<double>(found->second);
    // pandas writes 1 as 1.0 in a column with gaps.
    std::string name = detail::composed(field);
    if (name.ends_with(".0") && detail::parse_plain_number(name)) name.resize(name.size() - 2);
    if (!codes_.contains(name)) {
      if (state_ == State::fitted) {
        if (ignores_unknown) return NAN;
        csv.fail(fmt::format(
            "{} is not a category that {} had in training.{}", excerpt(name), excerpt(column.name),
            is_target_ ? "" : " To take it as missing, set the option ignore_unknown."));
      }
      if (column.categories.size() == kMostCategories) {
        csv.fail(fmt::format(
            "{} has over {} categories. If it holds names or ids, list it under ignored.",
            excerpt(column.name), kMostCategories));
      }
      if (state_ == State::guessed) require_one_spelling(csv, name);
      codes_[name] = column.categories.size();
      column.categories.push_back(name);
    }
    return static_cast<double>(codes_[std::string(field)] = codes_[name]);
  }

  /// "Oslo" and "OSLO" are a slip of the hand; "A" and "a" may well be two categories.
  void require_one_spelling(const CsvReader& csv, const std::string& name) {
    const std::string& known =
        spellings_.try_emplace(detail::fold_class_name(name), name).first->second;
    if (known == name || name.size() == 1) return;
    csv.fail(
        fmt::format("{} in {} is spelled {} above. Spell them alike, or list the column under "
                    "categorical to keep both.",
                    excerpt(name), excerpt(column.name), excerpt(known)));
  }

  void sort_categories(const std::filesystem::path& path) {
    std::vector<std::string>& names = column.categories;
    const auto numbers = std::ranges::count_if(names, detail::is_number);
    if (state_ == State::guessed && 2 * numbers > std::ssize(names)) {
      detail::fail(
          "{}: the column {} holds mostly numbers, but also {}. Empty those fields, or list it "
          "under categorical.",
          path.string(), excerpt(column.name), excerpt(names[0]));
    }
    std::ranges::sort(names, {}, [](const std::string& name) {
      return std::pair<double, std::string_view>(
          detail::parse_plain_number(name).value_or(INFINITY), name);
    });
    std::vector<double> places(names.size());
    for (std::size_t place = 0; place < names.size(); ++place)
      places[codes_[names[place]]] = static_cast<double>(place);
    for (double& value : values)
      value = std::isnan(value) ? value : places[static_cast<std::size_t>(value)];
  }

  void measure(bool standardizes) {
    double count = 0, total = 0, squares = 0;
    for (const double value : values) {
      if (!std::isnan(value)) total += value, ++count;
    }
    column.mean = total / std::max(count, 1.);
    if (!standardizes) return;
    for (const double value : values)
      squares += std::isnan(value) ? 0 : (value - column.mean) * (value - column.mean);
    const double deviation = std::sqrt(squares / std::max(count, 1.));
    column.shift = column.mean;
    // A constant column has a deviation of rounding alone.
    column.scale =
        deviation > count * std::numeric_limits<double>::epsilon() * std::abs(column.mean)
            ? deviation
            : 1;
  }

  std::size_t place_;
  State state_;
  bool is_target_;
  std::map<std::string, std::size_t, std::less<>> codes_;  // Of each spelling.
  std::map<std::string, std::string> spellings_;           // The first, by the folded name.
};

CsvOptions with_header(CsvOptions options) {
  options.header = true;
  return options;
}

struct TableReader {
  TableReader(const std::filesystem::path& path, const CsvOptions& options)
      : csv(path, with_header(options)) {}

  void read(bool ignores_unknown) {
    for (; csv.next(); ++rows) {
      for (ColumnReader& feature : features) feature.read(csv, ignores_unknown);
      if (target) target->read(csv, ignores_unknown);
    }
  }

  Table encode(const TableEncoding& encoding) const {
    const auto width = std::ssize(encoding.feature_names());
    Table table{.x = zeros({rows, width}), .encoding = encoding};
    float* to = table.x.span<float>().data();
    for (std::int64_t row = 0; row < rows; ++row) {
      for (const ColumnReader& feature : features) {
        const TableColumn& column = feature.column;
        const double value = feature.values[row];
        if (!column.is_categorical) {
          *to++ = static_cast<float>(((std::isnan(value) ? column.mean : value) - column.shift) /
                                     column.scale);
        } else if (!std::isnan(value)) {
          to[static_cast<std::size_t>(value)] = 1;
        }
        to += column.categories.size();
      }
    }
    if (!target) return table;
    std::vector<double> values = target->values;
    for (double& value : values) value = std::isnan(value) ? kUnlabeled : value;
    table.y = tensor(values).to(target->column.is_categorical ? DType::int64 : DType::float32);
    return table;
  }

  CsvReader csv;
  std::vector<ColumnReader> features;
  std::optional<ColumnReader> target;
  std::int64_t rows = 0;
};

}  // namespace

Table read_table(const std::filesystem::path& path, const TableOptions& options) {
  TableReader reader(path, options.csv);
  const CsvReader& csv = reader.csv;
  const auto places_of = [&](const std::vector<std::string>& names) {
    std::vector<std::size_t> places(names.size());
    std::ranges::transform(names, places.begin(),
                           [&](const std::string& name) { return csv.column(name); });
    return places;
  };
  const std::vector<std::size_t> categorical = places_of(options.categorical);
  const auto column_at = [&](std::size_t place, bool is_target) {
    const std::string& name = csv.header()[place];
    if (name.empty() || std::ranges::count(csv.header(), name) > 1) {
      detail::fail("{}: column {} needs a name of its own. Name it, or list the features.",
                   path.string(), place + 1);
    }
    const bool is_listed = std::ranges::count(categorical, place) > 0;
    return ColumnReader(place, {name, is_listed},
                        is_listed ? ColumnReader::State::declared : ColumnReader::State::undecided,
                        is_target);
  };
  std::vector<std::size_t> left_out = places_of(options.ignored);
  if (!options.target.empty())
    reader.target = column_at(left_out.emplace_back(csv.column(options.target)), true);
  std::vector<std::size_t> places = places_of(options.features);
  if (places.empty()) {
    places.resize(csv.header().size());
    std::iota(places.begin(), places.end(), 0);
  }
  for (const std::size_t place : places) {
    if (std::ranges::count(left_out, place) == 0)
      reader.features.push_back(column_at(place, false));
  }
  reader.read(false);
  if (reader.rows == 0 || reader.features.empty()) {
    detail::fail("{}: the table needs a header, a row and a column of features.", path.string());
  }
  TableEncoding encoding;
  for (ColumnReader& feature : reader.features) {
    feature.fit(path, options.standardize);
    encoding.features.push_back(feature.column);
  }
  if (reader.target) {
    reader.target->fit(path, false);
    encoding.target = reader.target->column;
  }
  return reader.encode(encoding);
}

Table read_table(const std::filesystem::path& path, const TableEncoding& encoding,
                 const TableReuseOptions& options) {
  TableReader reader(path, options.csv);
  for (const TableColumn& column : encoding.features) {
    reader.features.emplace_back(reader.csv.column(column.name), column,
                                 ColumnReader::State::fitted, false);
  }
  if (encoding.target) {
    if (const auto place = reader.csv.find_column(encoding.target->name)) {
      reader.target.emplace(*place, *encoding.target, ColumnReader::State::fitted, true);
    }
  }
  reader.read(options.ignore_unknown);
  return reader.encode(encoding);
}

}  // namespace reprise::data
