// Writes the rows of predictions, and counts those that have none.
#include "common/prediction_file.h"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "reprise/core/detail/printable.h"

namespace examples {

PredictionFile::PredictionFile(std::string path, const std::vector<std::string>& keys,
                               const std::vector<std::string>& columns)
    : path_(std::move(path)), columns_(columns.size()) {
  if (path_.empty()) return;
  file_.emplace(path_);
  for (const auto* names : {&keys, &columns}) {
    for (const std::string& name : *names) file_->write(csv_field(name) + ',');
  }
  file_->write("problem\n");
}

void PredictionFile::add(std::string_view fields) {
  if (!file_) return;
  ++rows_;
  file_->write(fields);
  file_->write(",\n");
}

void PredictionFile::add_problem(std::string_view keys, const std::string& problem) {
  constexpr std::int64_t kShown = 5;
  if (!file_) return;
  if (problems_++ < kShown) {
    first_problems_ += "\n  " + reprise::detail::printable(fmt::format("{}: {}", keys, problem));
  }
  file_->write(fmt::format("{}{}{}\n", keys, std::string(columns_ + 1, ','), csv_field(problem)));
}

void PredictionFile::finish(Report& report) {
  if (!file_) return;
  if (rows_ == 0 && problems_ > 0) {
    throw reprise::Error("no row could be predicted, so no file was written:" + first_problems_);
  }
  file_->commit();
  fmt::print("predictions: {} in {}\n", rows_, path_);
  report.add_metrics({{"predicted_rows", rows_}, {"unpredicted_rows", problems_}});
  if (problems_ == 0) return;
  std::fflush(stdout);
  fmt::print(stderr, "{} more {} no prediction. The column \"problem\" says why:{}\n", problems_,
             problems_ == 1 ? "row has" : "rows have", first_problems_);
}

}  // namespace examples
