// Counts a classifier's answers, writes them and scores them.
#include "common/classification.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <utility>

#include "reprise/core/detail/printable.h"

namespace examples {
namespace {

constexpr std::size_t kMostInConfusion = 200, kMostClassesPrinted = 30;

std::vector<std::string> answer_columns(bool has_labels) {
  std::vector<std::string> columns{"prediction", "probability"};
  if (has_labels) columns.emplace_back("label");
  return columns;
}

}  // namespace

Classification::Classification(std::vector<std::string> classes, const std::string& file,
                               const std::string& id_column, bool writes_labels)
    : classes_(std::move(classes)),
      writes_labels_(writes_labels),
      file_(file, {id_column}, answer_columns(writes_labels)),
      labelled_(classes_.size()),
      predicted_(classes_.size()),
      right_(classes_.size()),
      confusion_(classes_.size() <= kMostInConfusion ? classes_.size() * classes_.size() : 0) {
  for (std::size_t i = 0; i < classes_.size(); ++i) {
    if (classes_[i].empty()) classes_[i] = std::to_string(i);
  }
}

void Classification::add(std::span<const Row> rows, const Answers& answers) {
  const std::vector<float> probabilities = answers.values.to_vector();
  const auto predicted = answers.indices.to_vector<std::int64_t>();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto& [id, label, problem] = rows[i];
    const bool is_answered = problem.empty() && std::isfinite(probabilities[i]);
    if (label >= 0) count(label, is_answered ? predicted[i] : -1);
    if (!is_answered) {
      file_.add_problem(csv_field(id),
                        problem.empty() ? "the model gives no number for it" : problem);
      continue;
    }
    std::string fields = fmt::format("{},{},{:.6f}", csv_field(id),
                                     csv_field(classes_[predicted[i]]), probabilities[i]);
    if (writes_labels_) fields += ',' + (label >= 0 ? csv_field(classes_[label]) : "");
    file_.add(fields);
  }
}

void Classification::count(std::int64_t label, std::int64_t predicted) {
  ++labelled_[label];
  if (predicted < 0) return;
  ++predicted_[predicted];
  if (predicted == label) ++right_[label];
  if (!confusion_.empty()) ++confusion_[label * std::ssize(classes_) + predicted];
}

void Classification::add_other_ranks(const Group& group) {
  for (std::vector<double>* counts : {&labelled_, &predicted_, &right_, &confusion_}) {
    if (!counts->empty()) *counts = group.all_reduce(*counts);
  }
}

std::int64_t Classification::scored() const {
  return std::llround(std::reduce(labelled_.begin(), labelled_.end()));
}

double Classification::accuracy() const {
  return std::reduce(right_.begin(), right_.end()) / static_cast<double>(scored());
}

void Classification::report_classes(Report& report, const std::string& count_name) const {
  if (scored() == 0) return;
  const bool prints = classes_.size() <= kMostClassesPrinted;
  if (prints) fmt::print("  precision   recall {:>8}\n", count_name);
  for (std::size_t i = 0; i < classes_.size(); ++i) {
    if (!confusion_.empty()) {
      const auto row = std::span(confusion_).subspan(i * classes_.size(), classes_.size());
      report.confusion.push_back({classes_[i], {row.begin(), row.end()}});
    }
    if (labelled_[i] == 0) continue;
    const double precision = right_[i] / predicted_[i], recall = right_[i] / labelled_[i];
    const auto rows = static_cast<std::int64_t>(labelled_[i]);
    report.metric_groups.push_back(
        {"classes",
         classes_[i],
         {{"precision", precision}, {"recall", recall}, {"accuracy", recall}, {count_name, rows}}});
    if (!prints) continue;
    fmt::print("  {:>9} {:>8} {:>8}  {}\n", percent(precision), percent(recall), rows,
               reprise::detail::printable(classes_[i]));
  }
}

}  // namespace examples
