// The CSV file of --predictions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/output_files.h"
#include "common/report.h"

namespace examples {

/// Writes rows as they come. The file appears once it is whole. Its last column, `problem`, says
/// why a row has no prediction.
class PredictionFile {
 public:
  /// `keys` are the columns that say which input a row is for. An empty path writes nothing.
  PredictionFile(std::string path, const std::vector<std::string>& keys,
                 const std::vector<std::string>& columns);

  /// All fields, with commas between them. Texts must have been through `csv_field`.
  void add(std::string_view fields);
  /// A row with the fields of `keys` alone.
  void add_problem(std::string_view keys, const std::string& problem);

  /// Says how many rows there are. It throws if none has a prediction.
  void finish(Report& report);

 private:
  std::string path_;
  std::size_t columns_;
  std::optional<Replacement> file_;
  std::int64_t rows_ = 0, problems_ = 0;
  std::string first_problems_;
};

}  // namespace examples
