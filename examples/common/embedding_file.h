// The CSV file of --embeddings.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>
#include <string>
#include <string_view>

#include "common/output_files.h"

namespace examples {

/// A row for each node. The file appears once it is whole.
class EmbeddingFile {
 public:
  /// `keys` and those of `add` are fields with commas between them.
  EmbeddingFile(const std::string& path, std::string_view keys, std::int64_t width)
      : path_(path), file_(path) {
    file_.write(keys);
    for (std::int64_t i = 0; i < width; ++i) file_.write(fmt::format(",embedding_{}", i));
    file_.write("\n");
  }

  void add(std::string_view keys, std::span<const float> values) {
    file_.write(fmt::format("{},{}\n", keys, fmt::join(values, ",")));
  }

  void finish() {
    file_.commit();
    fmt::print("embeddings: in {}\n", path_);
  }

 private:
  std::string path_;
  Replacement file_;
};

}  // namespace examples
