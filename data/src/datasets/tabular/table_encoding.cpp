// A table's encoding as JSON in a model's metadata.
#include <nlohmann/json.hpp>

#include "reprise/data/table.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::data {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableColumn, name, is_categorical, categories, mean, shift,
                                   scale)

namespace {

constexpr const char* kEncodingKey = "reprise.table_encoding";
constexpr int kEncodingVersion = 1;

}  // namespace

std::vector<std::string> TableEncoding::feature_names() const {
  std::vector<std::string> names;
  for (const TableColumn& column : features) {
    if (!column.is_categorical) names.push_back(column.name);
    for (const std::string& category : column.categories)
      names.push_back(column.name + "=" + category);
  }
  return names;
}

Metadata TableEncoding::metadata() const {
  nlohmann::json json{{"version", kEncodingVersion}, {"features", features}};
  if (target) json["target"] = *target;
  return {{kEncodingKey, json.dump()}};
}

bool TableEncoding::is_in(const Metadata& metadata) { return metadata.contains(kEncodingKey); }

TableEncoding TableEncoding::load(const std::filesystem::path& model) try {
  const Metadata saved = load_metadata(model);
  if (!saved.contains(kEncodingKey)) {
    detail::fail(
        "{}: it has no table encoding. Save the model with {{.metadata = encoding.metadata()}}.",
        model.string());
  }
  const auto json = nlohmann::json::parse(saved.at(kEncodingKey));
  if (json.at("version").get<int>() != kEncodingVersion) {
    detail::fail("{}: its table encoding is of a later release. Use a newer one.", model.string());
  }
  TableEncoding encoding;
  json.at("features").get_to(encoding.features);
  if (json.contains("target")) encoding.target = json.at("target").get<TableColumn>();
  return encoding;
} catch (const nlohmann::json::exception& error) {
  detail::fail("{}: its table encoding is damaged: {}", model.string(), error.what());
}

}  // namespace reprise::data
