// What the labels of a file stand for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reprise/data/labeled_text.h"

namespace examples::text {

struct Classes {
  std::vector<std::string> labels;  ///< As the training file writes them.
  std::vector<std::string> names;   ///< As they are printed.
};

/// Numbered classes take their names from a classes.txt beside the file, if it has a line for each.
Classes classes_of(const reprise::data::LabeledText& texts, const std::filesystem::path& file);

/// Reads a file whose classes are known. Copies of a data set differ in whether they count from 0
/// or from 1, so `numbering` is "same", "shifted", or "auto" if only one of those fits the file.
reprise::data::LabeledText read_with_classes(const std::filesystem::path& file,
                                             reprise::data::LabeledTextOptions options,
                                             const Classes& classes, const std::string& numbering);

}  // namespace examples::text
