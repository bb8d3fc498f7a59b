// Chooses the columns, and drops the rest from the data set.
#include "columns.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>

#include "config_file.h"
#include "reprise/kernels/error.h"

namespace examples::runoff {
namespace {

using namespace reprise;
using Names = std::vector<std::string>;

constexpr std::string_view kFlowNames[] = {"q",          "qobs",      "flow",
                                           "streamflow", "discharge", "runoff"};
constexpr std::string_view kCamelsInputs[] = {"prcp", "srad", "tmax", "tmin", "vp"};
/// None of these attributes is derived from the flow, as some others of CAMELS are.
constexpr std::string_view kCamelsAttributes[] = {"area_gages2",
                                                  "aridity",
                                                  "carbonate_rocks_frac",
                                                  "clay_frac",
                                                  "elev_mean",
                                                  "frac_forest",
                                                  "frac_snow",
                                                  "geol_permeability",
                                                  "gvf_diff",
                                                  "gvf_max",
                                                  "high_prec_dur",
                                                  "high_prec_freq",
                                                  "lai_diff",
                                                  "lai_max",
                                                  "low_prec_dur",
                                                  "low_prec_freq",
                                                  "max_water_content",
                                                  "p_mean",
                                                  "pet_mean",
                                                  "sand_frac",
                                                  "silt_frac",
                                                  "slope_mean",
                                                  "soil_conductivity",
                                                  "soil_depth_pelletier",
                                                  "soil_depth_statsgo",
                                                  "soil_porosity"};

/// Whether the name's first word, as "qobs" in "QObs(mm/d)", is one of these.
bool begins_with_one_of(const std::string& name, std::span<const std::string_view> words) {
  const std::string lower = lower_case(name);
  return std::ranges::count(words, lower.substr(0, lower.find_first_of(" _-.(["))) > 0;
}

void refuse_repeats(Names names, std::string_view among) {
  std::ranges::sort(names);
  if (const auto repeat = std::ranges::adjacent_find(names); repeat != names.end()) {
    throw Error(fmt::format("\"{}\" is among the {} twice. Remove one.", *repeat, among));
  }
}

std::string find_flow(const Names& columns) {
  Names found = columns;
  std::erase_if(found, [](const auto& name) { return !begins_with_one_of(name, kFlowNames); });
  if (found.size() == 1) return found[0];
  throw Error(fmt::format("cannot tell which of the columns {} is the flow. Name it with --target.",
                          fmt::join(found.empty() ? columns : found, ", ")));
}

bool tells_sites_apart(std::span<const data::Site> sites, std::size_t attribute) {
  const auto value = [&](const data::Site& site) { return site.attributes[attribute]; };
  return std::ranges::none_of(sites, [&](const auto& site) { return std::isnan(value(site)); }) &&
         std::ranges::any_of(sites,
                             [&](const auto& site) { return value(site) != value(sites[0]); });
}

std::vector<std::size_t> positions_in(const Names& present, const Names& wanted, const char* kind) {
  std::vector<std::size_t> positions;
  for (const std::string& name : wanted) {
    const auto found = std::ranges::find(present, name);
    if (found == present.end()) {
      throw Error(
          fmt::format("the data has no {} \"{}\", only {}.", kind, name, fmt::join(present, ", ")));
    }
    positions.push_back(found - present.begin());
  }
  return positions;
}

/// In place, so that the series are never held twice. No position is there twice.
template <class T>
void keep_in_rows(std::vector<T>& rows, std::size_t width, std::span<const std::size_t> positions) {
  std::vector<T> row(width);
  std::size_t kept = 0;
  for (std::size_t start = 0; start < rows.size(); start += width) {
    std::copy_n(&rows[start], width, row.begin());
    for (const std::size_t position : positions) rows[kept++] = row[position];
  }
  rows.resize(kept);
}

}  // namespace

Names Columns::daily() const {
  Names names = inputs;
  names.insert(names.end(), targets.begin(), targets.end());
  refuse_repeats(names, "inputs and the target");
  return names;
}

bool names_attributes(const Options& options) {
  return !options.config.empty() || !options.attributes.empty();
}

Names named_attributes(const Options& options) {
  Names names = options.attributes == Names{"none"} ? Names() : options.attributes;
  refuse_repeats(names, "attributes");
  std::ranges::sort(names);
  return names;
}

Columns choose_columns(const data::SiteDataset& dataset, const Options& options, bool is_camels) {
  Columns columns{options.inputs, options.targets, named_attributes(options)};
  if (columns.targets.empty()) columns.targets = {find_flow(dataset.columns)};
  if (columns.inputs.empty()) {
    columns.inputs = dataset.columns;
    std::erase_if(columns.inputs, [&](const std::string& name) {
      return std::ranges::count(columns.targets, name) > 0 ||
             (is_camels && !begins_with_one_of(name, kCamelsInputs));
    });
    if (columns.inputs.empty()) {
      throw Error(fmt::format("the data has no column besides \"{}\" to use as an input.",
                              fmt::join(columns.targets, ", ")));
    }
  }
  if (names_attributes(options)) return columns;
  for (std::size_t i = 0; i < dataset.attribute_names.size(); ++i) {
    const std::string& name = dataset.attribute_names[i];
    if (is_camels && std::ranges::count(kCamelsAttributes, name) == 0) continue;
    if (tells_sites_apart(dataset.sites, i)) columns.attributes.push_back(name);
  }
  std::ranges::sort(columns.attributes);
  return columns;
}

void keep_columns(data::SiteDataset& dataset, const Columns& columns) {
  const auto daily = positions_in(dataset.columns, columns.daily(), "column");
  const auto attributes = positions_in(dataset.attribute_names, columns.attributes, "attribute");
  for (data::Site& site : dataset.sites) {
    keep_in_rows(site.values, dataset.columns.size(), daily);
    keep_in_rows(site.attributes, dataset.attribute_names.size(), attributes);
  }
  dataset.columns = columns.daily();
  dataset.attribute_names = columns.attributes;
}

}  // namespace examples::runoff
