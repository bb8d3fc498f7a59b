// Reads a table's columns in one pass, fits an encoding to them if there is none, and encodes them.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "datasets/tabular/column_reader.h"
#include "reprise/core/creation.h"
#include "reprise/data/node_dataset.h"
#include "reprise/data/table.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::data {
namespace {

using detail::ColumnReader;

CsvOptions with_header(CsvOptions options) {
  options.header = true;
  return options;
}

struct TableReader {
  TableReader(const std::filesystem::path& path, const CsvOptions& options)
      : csv(path, with_header(options)) {}

  void read(bool ignores_unknown) {
    for (; csv.next(); ++rows) {
      for (ColumnReader& feature : features) values.push_back(feature.read(csv, ignores_unknown));
      if (target) targets.push_back(target->read(csv, ignores_unknown));
    }
  }

  Table encode(const TableEncoding& encoding) const {
    const auto width = std::ssize(encoding.feature_names());
    Table table{.x = zeros({rows, width}), .encoding = encoding};
    float* to = table.x.span<float>().data();
    for (auto value = values.begin(); value != values.end();) {
      for (const ColumnReader& feature : features) {
        const auto [place, number] = feature.encode(*value++);
        if (number != 0) to[place] = number;
        to += feature.width();
      }
    }
    if (!target) return table;
    std::vector<double> labels = targets;
    for (double& label : labels) {
      if (target->column.is_categorical)
        label = std::isnan(label) ? kUnlabeled : static_cast<double>(target->encode(label).first);
    }
    table.y = tensor(labels).to(target->column.is_categorical ? DType::int64 : DType::float32);
    return table;
  }

  CsvReader csv;
  std::vector<ColumnReader> features;
  std::optional<ColumnReader> target;
  std::vector<double> values, targets;  // Row by row.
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
