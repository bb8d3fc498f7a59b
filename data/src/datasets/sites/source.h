// A layout of files, opened: what each reader of sites gives to the public functions.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "reprise/data/site_dataset.h"

namespace reprise::detail {

/// It borrows the options that it was opened with.
struct SiteSource {
  std::vector<std::string> ids, columns;
  /// A site's days. Several threads may call it.
  std::function<data::Site(const std::string& id)> read;
  std::function<void(data::SiteDataset&)> add_attributes;
};

SiteSource open_camels_us(const std::filesystem::path& folder,
                          const data::SiteDatasetOptions& options);
/// A CSV or netCDF file for each site, also in Caravan's folders.
SiteSource open_site_files(const std::filesystem::path& path,
                           const data::SiteDatasetOptions& options);

}  // namespace reprise::detail
