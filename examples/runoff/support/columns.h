// Which columns are the inputs, the targets and the static attributes.
#pragma once

#include <string>
#include <vector>

#include "options.h"
#include "reprise/data/site_dataset.h"

namespace examples::runoff {

struct Columns {
  std::vector<std::string> inputs;
  std::vector<std::string> targets;
  std::vector<std::string> attributes;

  /// The inputs and then the targets. Throws if a name is there twice.
  std::vector<std::string> daily() const;
};

/// Whether the options say which attributes to use, even if that is none.
bool names_attributes(const Options& options);
/// The attributes that the options name, in alphabetical order.
std::vector<std::string> named_attributes(const Options& options);

/// The columns that the options name, and in place of those that they leave open: the column with a
/// usual name for flow, all others as inputs, and the attributes that differ between the sites. Of
/// CAMELS it takes only the inputs and attributes of the usual benchmark.
Columns choose_columns(const reprise::data::SiteDataset& dataset, const Options& options,
                       bool is_camels);

/// Leaves the data set with just these columns, in this order.
void keep_columns(reprise::data::SiteDataset& dataset, const Columns& columns);

}  // namespace examples::runoff
