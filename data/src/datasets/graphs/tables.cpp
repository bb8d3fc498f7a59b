// Builds nodes and edges from rows of text, for the CSV and LINQS readers.
#include "datasets/graphs/tables.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "reprise/core/creation.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/numbers.h"
#include "tables/strings.h"
#include "tables/text_buffer.h"

namespace reprise::detail {
namespace {

using data::CsvReader;

/// Classes that are numbers come first and in their order, so 0, 1, ..., 10 keep their values.
auto class_order(const std::string& name) {
  return std::pair<double, std::string_view>(
      parse_plain_number(name).value_or(std::numeric_limits<double>::infinity()), name);
}

std::size_t width_of(const NodeColumns& columns) {
  std::size_t width = columns.features.size() - columns.encoders.size();
  for (const ColumnReader& encoder : columns.encoders) width += encoder.width();
  return width;
}

}  // namespace

float read_float(const CsvReader& csv, std::size_t column) {
  const double value = csv.number(column);
  if (std::abs(value) > std::numeric_limits<float>::max()) {
    csv.fail(fmt::format("{} in column {} is too large for float32.", value, column + 1));
  }
  return static_cast<float>(value);
}

CsvReader open_table(const std::filesystem::path& path, data::CsvOptions options) {
  if (!options.separator &&
      TextBuffer(path, options.encoding).text().find_first_of(",;\t|") == std::string_view::npos) {
    options.separator = ' ';
  }
  return CsvReader(path, options);
}

NodeTable::NodeTable(const std::filesystem::path& path, NodeColumns columns)
    : file_(path.string()), columns_(std::move(columns)), features_(width_of(columns_)) {}

std::int64_t NodeTable::add(const CsvReader& csv) {
  const std::int64_t number = std::ssize(ids_);
  const std::string& id = ids_.emplace_back(composed(trim(csv.text(columns_.id))));
  if (id.empty()) csv.fail("the node has no id.");
  if (const auto [other, is_new] = nodes_.try_emplace(id, Node{number, csv.line()}); !is_new) {
    csv.fail(fmt::format("node {} is already on line {}.", excerpt(id), other->second.line));
  }
  labels_.push_back(columns_.label ? read_label(csv, *columns_.label) : data::kUnlabeled);
  if (labels_.back() == data::kUnlabeled && lower_case(id) == "total") {
    csv.fail("this looks like a row of totals, not a node. Remove it.");
  }
  read_features(csv, number);
  return number;
}

void NodeTable::read_features(const CsvReader& csv, std::int64_t node) {
  for (std::size_t i = 0, feature = 0; i < columns_.features.size(); ++i) {
    ColumnReader* encoder = columns_.encoders.empty() ? nullptr : &columns_.encoders[i];
    double value = NAN;
    try {
      const std::size_t column = columns_.features[i];
      // A missing category is one of its own, but a missing number is refused.
      const bool is_plain =
          encoder == nullptr || (!encoder->column.is_categorical && csv.is_missing(column));
      value = is_plain ? read_float(csv, column) : encoder->read(csv);
    } catch (const Error& error) {
      if (!columns_.notes_problems) throw;
      const std::string_view cause = error.what();
      problems_.emplace(node, cause.substr(0, cause.find(" To take it as missing")));
    }
    if (encoder == nullptr) {
      features_.add(feature++, std::isnan(value) ? 0 : static_cast<float>(value));
      continue;
    }
    const auto [place, number] = encoder->encode(value);
    features_.add(feature + place, number);
    feature += encoder->width();
  }
  features_.end_row();
}

std::int64_t NodeTable::read_label(const CsvReader& csv, std::size_t column) {
  if (csv.is_missing(column)) return data::kUnlabeled;
  std::string name = composed(trim(csv.text(column)));
  if (is_number(name)) {
    const std::int64_t value = csv.integer(column);
    if (value == data::kUnlabeled) return value;
    name = std::to_string(value);
  }
  // "Theory" and "theory." are a slip of the hand; "A" and "a" may well be two classes.
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  const std::string key =
      std::ranges::count_if(name, starts_character) > 1 ? fold_class_name(name) : name;
  const Class& known =
      classes_.try_emplace(key, Class{name, std::ssize(classes_), csv.line()}).first->second;
  if (known.name != name) {
    csv.fail(fmt::format("the class {} is spelled {} on line {}. Spell them alike, or rename one.",
                         excerpt(name), excerpt(known.name), known.line));
  }
  return known.number;
}

std::optional<std::int64_t> NodeTable::find(const CsvReader& csv, std::size_t column,
                                            bool may_be_unknown) const {
  const std::string id = composed(trim(csv.text(column)));
  if (id.empty()) csv.fail(fmt::format("the edge has no node id in column {}.", column + 1));
  if (const auto found = nodes_.find(id); found != nodes_.end()) return found->second.number;
  // pandas writes 31 as 31.0 once a column has held a gap.
  if (id.ends_with(".0")) {
    const auto found = nodes_.find(id.substr(0, id.size() - 2));
    if (found != nodes_.end() && is_number(id)) return found->second.number;
  }
  if (may_be_unknown) return std::nullopt;
  csv.fail(fmt::format("node {} is not in {}. Add it there, or set the option skip_unknown_nodes.",
                       excerpt(id), file_));
}

data::NodeDataset NodeTable::build() && {
  if (ids_.empty()) fail("{}: the file has no nodes.", file_);

  std::vector<const Class*> sorted;
  sorted.reserve(classes_.size());
  for (const auto& entry : classes_) sorted.push_back(&entry.second);
  std::ranges::sort(sorted, {}, [](const Class* each) { return class_order(each->name); });

  data::NodeDataset dataset;
  std::vector<std::int64_t> renumbered(sorted.size());
  for (const Class* each : sorted) {
    renumbered[each->number] = std::ssize(dataset.class_names);
    dataset.class_names.push_back(each->name);
  }
  for (std::int64_t& label : labels_) {
    if (label != data::kUnlabeled) label = renumbered[label];
  }
  dataset.labels = tensor(labels_);
  dataset.features = features_.build();
  dataset.node_ids = std::move(ids_);
  dataset.problems = std::move(problems_);
  return dataset;
}

std::optional<Edge> read_edge(const CsvReader& csv, const EdgeColumns& columns,
                              const NodeTable& nodes, bool skip_unknown_nodes) {
  const auto source = nodes.find(csv, columns.source, skip_unknown_nodes);
  const auto target = nodes.find(csv, columns.target, skip_unknown_nodes);
  if (!source || !target) return std::nullopt;
  return Edge{*source, *target, columns.weight ? read_float(csv, *columns.weight) : 1};
}

std::size_t filled_fields(const CsvReader& csv) {
  std::size_t count = csv.columns();
  while (count > 0 && csv.text(count - 1).empty()) --count;
  return count;
}

}  // namespace reprise::detail
