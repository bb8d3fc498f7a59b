#include "gcn/saved_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "common/saved_texts.h"
#include "reprise/core/creation.h"

namespace examples::gcn {
namespace {

using namespace reprise;
using Names = std::vector<std::string>;

constexpr const char* kColumns = "data.feature_names";
constexpr const char* kClasses = "data.class_names";

Names take(TensorMap& weights, const char* name) {
  const auto entry = weights.extract(name);
  return entry ? unpack_texts(entry.mapped()) : Names();
}

void renumber_classes(data::NodeDataset& dataset, const Names& classes, const std::string& file) {
  std::vector<std::int64_t> position_of;
  for (const std::string& name : dataset.class_names) {
    const auto found = std::ranges::find(classes, name);
    if (found == classes.end()) {
      throw Error(
          fmt::format("the data has the class \"{}\", but {} knows only {}. Rename it, or "
                      "train without --load.",
                      name, file, classes));
    }
    position_of.push_back(found - classes.begin());
  }
  auto labels = dataset.labels.to_vector<std::int64_t>();
  for (std::int64_t& label : labels) {
    if (label != data::kUnlabeled) label = position_of[label];
  }
  dataset.labels = tensor(labels);
  dataset.class_names = classes;
}

}  // namespace

TensorMap names_of(const data::NodeDataset& dataset) {
  if (dataset.feature_names.empty()) return {};
  return {{kColumns, pack_texts(dataset.feature_names)},
          {kClasses, pack_texts(dataset.class_names)}};
}

data::NodeDataset read_as_trained(const std::string& path, data::NodeDatasetOptions options,
                                  TensorMap& weights, const std::string& file) {
  const Names columns = take(weights, kColumns), classes = take(weights, kClasses);
  if (!columns.empty() && options.feature_columns.empty()) {
    // Columns that share a name can be told apart only by their places.
    Names sorted = columns;
    std::ranges::sort(sorted);
    if (std::ranges::adjacent_find(sorted) == sorted.end()) options.feature_columns = columns;
  }
  data::NodeDataset dataset = data::read_node_dataset(path, options);
  if (columns.empty()) return dataset;
  if (options.feature_columns != columns && dataset.feature_names != columns) {
    throw Error(
        fmt::format("{} was trained on the columns {}, and not on {}. Leave --feature-columns "
                    "out, or train without --load.",
                    file, columns, dataset.feature_names));
  }
  renumber_classes(dataset, classes, file);
  return dataset;
}

}  // namespace examples::gcn
