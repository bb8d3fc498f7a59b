// Reads texts and their classes from a CSV file, and checks and numbers the labels.
#include "reprise/data/labeled_text.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "datasets/texts/table.h"
#include "reprise/core/detail/input_file.h"
#include "tables/numbers.h"
#include "tables/strings.h"

namespace reprise::data {
namespace {

using detail::excerpt;
using detail::fail_at;
using detail::TextTable;

/// "3", "03" and pandas's "3.0" are one label.
std::optional<std::int64_t> whole_number(std::string_view label) {
  const std::optional<double> value = detail::parse_plain_number(label);
  if (!value || *value != std::trunc(*value) || std::abs(*value) >= 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(*value);
}

/// "Total", "Grand total:" and the like.
bool names_a_total(std::string_view field) {
  constexpr std::string_view kWords[] = {"total", "totals", "grandtotal", "subtotal", "sum"};
  if (field.ends_with(':')) field.remove_suffix(1);
  return std::ranges::count(kWords, detail::fold_name(field)) > 0;
}

/// A spreadsheet's last row may add up the others. Its label is then one that no other row has.
void refuse_row_of_totals(const TextTable& table, std::size_t label_column) {
  const std::vector<std::string>& labels = table.columns[label_column];
  for (const std::vector<std::string>& column : table.columns) {
    if (!names_a_total(column.back())) continue;
    if (std::ranges::count(labels, labels.back()) > 1) return;
    fail_at(table.file, table.lines.back(),
            "{} looks like a row of totals. Remove it, or if it is a text of the class {}, move it "
            "up.",
            excerpt(column.back()), excerpt(labels.back()));
  }
}

/// The column of labels, with numbers in one spelling. They are all numbers or all words.
class Labels {
 public:
  Labels(const TextTable& table, std::size_t column)
      : table_(table), column_(column), labels_(table.columns[column]) {
    const auto numbers = std::ranges::count_if(labels_, detail::is_number);
    are_numbers_ = 2 * numbers > std::ssize(labels_);
    for (std::size_t row = 0; row < labels_.size(); ++row) standardize(row);
  }

  std::vector<std::string> classes() const {
    std::map<std::string, std::size_t> first_rows;  // By the folded label.
    std::vector<std::string> found;
    for (std::size_t row = 0; row < labels_.size(); ++row) {
      const auto [first, is_new] = first_rows.emplace(detail::fold_class_name(labels_[row]), row);
      if (is_new && detail::is_gap(labels_[row])) {
        refuse(row, "marks a gap. Fill it in, or remove the row. Or set the option class_names");
      }
      if (is_new) found.push_back(labels_[row]);
      if (labels_[first->second] == labels_[row]) continue;
      refuse(row, fmt::format("differs from {} on line {} only in case, a final period or the form "
                              "of its characters. Spell them alike",
                              excerpt(labels_[first->second]), table_.lines[first->second]));
    }
    std::ranges::sort(found, [&](const std::string& a, const std::string& b) {
      return are_numbers_ ? whole_number(a) < whole_number(b) : a < b;
    });
    return found;
  }

  std::vector<std::int64_t> positions_in(const std::vector<std::string>& classes) const {
    std::map<std::string, std::int64_t> position_of;
    for (std::int64_t position = 0; const std::string& label : classes) {
      position_of.emplace(detail::composed(label), position++);
    }
    std::vector<std::int64_t> positions;
    for (std::size_t row = 0; row < labels_.size(); ++row) {
      const auto found = position_of.find(labels_[row]);
      if (found == position_of.end()) {
        refuse(row, "is not one of the classes " + detail::excerpts(classes));
      }
      positions.push_back(found->second);
    }
    return positions;
  }

 private:
  [[noreturn]] void refuse(std::size_t row, const std::string& cause) const {
    fail_at(table_.file, table_.lines[row], "the label {} in column {} {}.", excerpt(labels_[row]),
            excerpt(table_.name_of(column_)), cause);
  }

  void standardize(std::size_t row) {
    std::string& label = labels_[row];
    if (label.empty()) refuse(row, "is empty. Fill it in, or remove the row");
    if (!table_.header.empty() && label == table_.header[column_] && is_header(row)) {
      refuse(row, "repeats the header. Remove this row");
    }
    if (!are_numbers_) {
      if (detail::is_number(label)) refuse(row, "is a number, but most labels are words");
      label = detail::composed(label);
      return;
    }
    const std::optional<std::int64_t> number = whole_number(label);
    if (!number) refuse(row, "is not a whole number, as the labels of classes must be");
    label = std::to_string(*number);
  }

  bool is_header(std::size_t row) const {
    return std::ranges::equal(
        table_.columns, table_.header, {},
        [row](const auto& column) -> const std::string& { return column[row]; });
  }

  const TextTable& table_;
  std::size_t column_;
  std::vector<std::string> labels_;
  bool are_numbers_ = false;
};

}  // namespace

LabeledText read_labeled_text(const std::filesystem::path& path,
                              const LabeledTextOptions& options) {
  TextTable table(path, options);
  const detail::TextColumns chosen = choose_columns(table, options);
  if (std::ranges::count(options.class_names, table.columns[chosen.label].back()) == 0) {
    refuse_row_of_totals(table, chosen.label);
  }
  const Labels labels(table, chosen.label);
  LabeledText result{
      .class_names = options.class_names.empty() ? labels.classes() : options.class_names,
      .label_column = table.name_of(chosen.label)};
  result.labels = labels.positions_in(result.class_names);

  result.texts.resize(table.lines.size());
  for (const std::size_t column : chosen.texts) {
    result.text_columns.push_back(table.name_of(column));
    for (std::size_t row = 0; row < result.texts.size(); ++row) {
      detail::append_part(result.texts[row], std::exchange(table.columns[column][row], {}));
    }
  }
  result.id_column = chosen.id ? table.name_of(*chosen.id) : "row";
  if (chosen.id) result.ids = std::move(table.columns[*chosen.id]);
  while (result.ids.size() < result.texts.size())
    result.ids.push_back(std::to_string(result.ids.size() + 1));
  if (const auto blank = std::ranges::find(result.texts, ""); blank != result.texts.end()) {
    fail_at(table.file, table.lines[blank - result.texts.begin()],
            "the row has a label but no text. Fill it in, or remove the row.");
  }
  return result;
}

}  // namespace reprise::data
