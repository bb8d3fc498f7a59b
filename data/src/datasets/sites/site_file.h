// One site's daily series, in a CSV or a netCDF file.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "reprise/data/site_dataset.h"

namespace reprise::detail {

/// The columns that hold numbers.
std::vector<std::string> csv_site_columns(const std::filesystem::path& path,
                                          const data::SiteDatasetOptions& options);
data::Site read_csv_site(const std::filesystem::path& path, std::span<const std::string> columns,
                         const data::SiteDatasetOptions& options);

/// The variables that have a number for each time.
std::vector<std::string> netcdf_site_columns(const std::filesystem::path& path);
data::Site read_netcdf_site(const std::filesystem::path& path, std::span<const std::string> columns,
                            const data::SiteDatasetOptions& options);

}  // namespace reprise::detail
