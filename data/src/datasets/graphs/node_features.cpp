// Decides which of the nodes' columns are categories, and which numbers are standardised.
#include "datasets/graphs/node_features.h"

#include <algorithm>

#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

bool is_binary(const ColumnReader& reader) { return reader.zeros + reader.ones == reader.count; }
bool is_mostly_zero(const ColumnReader& reader) { return 10 * reader.zeros > 9 * reader.count; }

/// A sparse table with no column that, like an age or an income, nearly every node has.
bool holds_counts(std::span<const ColumnReader> readers) {
  std::int64_t zeros = 0, count = 0;
  for (const ColumnReader& reader : readers) {
    if (reader.column.is_categorical) continue;
    if (!is_binary(reader) && 10 * reader.zeros < reader.count) return false;
    zeros += reader.zeros;
    count += reader.count;
  }
  return 10 * zeros > 9 * count;
}

/// A category that hardly comes twice tells a model nothing but which node it has.
bool holds_names(const ColumnReader& reader) {
  constexpr std::int64_t kManyRows = 40;
  const std::int64_t kinds = std::ssize(reader.column.categories);
  return reader.count >= kManyRows ? 2 * kinds > reader.count : kinds > 2 && kinds == reader.count;
}

}  // namespace

data::TableEncoding fit_node_encoding(data::CsvReader csv, const std::filesystem::path& path,
                                      std::span<const std::size_t> columns,
                                      const data::NodeDatasetOptions& options) {
  std::vector<std::size_t> listed;
  listed.reserve(options.categorical.size());
  for (const std::string& name : options.categorical) listed.push_back(csv.column(name));
  std::vector<ColumnReader> readers;
  for (const std::size_t place : columns) {
    const bool is_listed = std::ranges::count(listed, place) > 0;
    readers.emplace_back(
        place, data::TableColumn{csv.header()[place], is_listed},
        is_listed ? ColumnReader::State::declared : ColumnReader::State::undecided);
  }
  while (csv.next()) {
    for (ColumnReader& reader : readers) reader.read(csv);
  }

  const bool standardizes = options.standardize && !holds_counts(readers);
  data::TableEncoding encoding;
  for (std::size_t i = 0; i < readers.size(); ++i) {
    ColumnReader& reader = readers[i];
    reader.fit(path, standardizes && !is_binary(reader));
    if (holds_names(reader) && std::ranges::count(listed, columns[i]) == 0) {
      fail(
          "{}: the column {} has {} different texts in {} rows, such as {}. If it is not a "
          "feature, add it to the "
          "option ignored_columns, and otherwise to the option categorical.",
          path.string(), excerpt(reader.column.name), reader.column.categories.size(), reader.count,
          excerpt(reader.column.categories[0]));
    }
    if (is_mostly_zero(reader)) reader.column.shift = 0;  // So that it stays sparse.
    encoding.features.push_back(reader.column);
  }
  return encoding;
}

}  // namespace reprise::detail
