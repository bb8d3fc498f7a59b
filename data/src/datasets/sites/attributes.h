// The static attributes of sites, such as a basin's area, for the CAMELS and CSV readers.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "reprise/data/site_dataset.h"

namespace reprise::detail {

/// Gives the data set's sites the attributes that `options` asks for, from tables with a row for
/// each site. `expected` tells in a message where such tables would be.
void read_attributes(data::SiteDataset& dataset, std::span<const std::filesystem::path> tables,
                     const std::string& expected, const data::SiteDatasetOptions& options);

}  // namespace reprise::detail
