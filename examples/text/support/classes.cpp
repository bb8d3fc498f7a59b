// Names the classes, and matches a file's labels to them.
#include "classes.h"

#include <fmt/format.h>

#include <algorithm>

#include "reprise/kernels/error.h"

namespace examples::text {
namespace {

using namespace reprise;
using Labels = std::vector<std::string>;

Labels counting_from(std::size_t first, std::size_t count) {
  Labels labels(count);
  for (std::string& label : labels) label = std::to_string(first++);
  return labels;
}

/// The labels counted from 1 if they count from 0, and the reverse. Otherwise there are none.
Labels shifted(const Labels& labels) {
  for (const std::size_t first : {0U, 1U}) {
    if (labels == counting_from(first, labels.size()))
      return counting_from(1 - first, labels.size());
  }
  return {};
}

std::int64_t position_in(const Labels& labels, const std::string& label) {
  return std::ranges::find(labels, label) - labels.begin();
}

bool covers(const Labels& labels, const Labels& found) {
  return std::ranges::all_of(found, [&](const std::string& label) {
    return position_in(labels, label) < std::ssize(labels);
  });
}

}  // namespace

Classes classes_of(const data::LabeledText& texts, const std::filesystem::path& file) {
  const Labels& labels = texts.class_names;
  const std::filesystem::path list = file.parent_path() / "classes.txt";
  if (shifted(labels).empty() || !std::filesystem::is_regular_file(list)) return {labels, labels};
  Labels names;
  for (data::CsvReader lines(list, {.separator = '\t', .header = false, .quotes = false});
       lines.next();) {
    std::size_t last = lines.columns() - 1;  // A number may stand before the name.
    while (last > 0 && lines.text(last).empty()) --last;
    names.emplace_back(lines.text(last));
  }
  if (names.size() == labels.size()) {
    fmt::print("classes: named by {}\n", list.string());
    return {labels, names};
  }
  fmt::print("classes: {} has {} names for {} classes, and is not used\n", list.string(),
             names.size(), labels.size());
  return {labels, labels};
}

data::LabeledText read_with_classes(const std::filesystem::path& file,
                                    data::LabeledTextOptions options, const Classes& classes,
                                    const std::string& numbering) {
  data::LabeledText texts = data::read_labeled_text(file, options);
  const Labels other = shifted(classes.labels);
  if (numbering == "shifted" && other.empty()) {
    throw Error("--test-labels shifted: the model's classes do not count from 0 or from 1.");
  }
  const bool could_be_shifted = covers(other, texts.class_names);
  if (numbering == "auto" && could_be_shifted && covers(classes.labels, texts.class_names)) {
    throw Error(fmt::format(
        "{}: some classes do not occur, so its labels could count from {}, as the training file's "
        "do, or from {}. Pass --test-labels same or --test-labels shifted.",
        file.string(), classes.labels[0], other[0]));
  }
  const bool is_shifted = numbering == "auto" ? could_be_shifted : numbering == "shifted";
  options.class_names = is_shifted ? other : classes.labels;
  // Reading it again finds the line of the label that does not belong.
  if (!covers(options.class_names, texts.class_names))
    return data::read_labeled_text(file, options);

  if (is_shifted) {
    fmt::print("classes: label {} of {} is label {} of the training file, and so on\n", other[0],
               file.string(), classes.labels[0]);
  }
  for (std::int64_t& label : texts.labels)
    label = position_in(options.class_names, texts.class_names[label]);
  texts.class_names = classes.labels;
  return texts;
}

}  // namespace examples::text
