// Reads the sites of any layout, all at once or one by one.
#include "reprise/data/site_dataset.h"

#include <exception>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "datasets/sites/source.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/parallel.h"
#include "tables/strings.h"

namespace reprise::data {
namespace {

namespace fs = std::filesystem;
using detail::excerpt;
using detail::fail;
using detail::SiteSource;

SiteSource open_any_layout(const fs::path& path, const SiteDatasetOptions& options) {
  return (is_camels_us(path) ? detail::open_camels_us : detail::open_site_files)(path, options);
}

SiteDataset without_days(const SiteSource& source) {
  SiteDataset dataset{.columns = source.columns};
  std::set<std::string_view> seen;
  for (const std::string& id : source.ids) {
    if (!seen.insert(id).second) fail("sites: {} is listed twice. List it once.", excerpt(id));
    dataset.sites.push_back({.id = id});
  }
  return dataset;
}

void add_days(Site& site, const SiteSource& source) {
  Site days = source.read(site.id);
  site.period = days.period;
  site.values = std::move(days.values);
}

/// Of several errors, it throws that of the earliest site.
SiteDataset read_all_sites(const SiteSource& source) {
  SiteDataset dataset = without_days(source);
  std::vector<std::exception_ptr> errors(dataset.sites.size());
  detail::parallel_tasks(std::ssize(errors), [&](std::int64_t i) {
    try {
      add_days(dataset.sites[i], source);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  source.add_attributes(dataset);
  return dataset;
}

}  // namespace

SiteDataset read_camels_us(const fs::path& folder, const SiteDatasetOptions& options) {
  return read_all_sites(detail::open_camels_us(folder, options));
}

SiteDataset read_site_csvs(const fs::path& path, const SiteDatasetOptions& options) {
  SiteDatasetOptions csv_only = options;
  csv_only.netcdf = false;
  return read_all_sites(detail::open_site_files(path, csv_only));
}

SiteDataset read_sites(const fs::path& path, const SiteDatasetOptions& options) {
  return read_all_sites(open_any_layout(path, options));
}

void for_each_site(const fs::path& path, const SiteDatasetOptions& options,
                   const std::function<void(SiteDataset)>& use) {
  const SiteSource source = open_any_layout(path, options);
  SiteDataset all = without_days(source);
  source.add_attributes(all);
  for (Site& site : all.sites) {
    SiteDataset one{all.columns, all.attribute_names, {std::move(site)}};
    add_days(one.sites[0], source);
    use(std::move(one));
  }
}

std::vector<std::string> read_site_list(const fs::path& path) {
  std::vector<std::string> ids;
  std::map<std::string, std::int64_t> lines;
  for (CsvReader csv(path, {.separator = ',', .header = false}); csv.next();) {
    if (csv.columns() > 1 && !csv.text(1).empty()) csv.fail("expected one id on each line.");
    const std::string& id = ids.emplace_back(detail::composed(detail::trim(csv.text(0))));
    if (const auto [earlier, is_new] = lines.try_emplace(id, csv.line()); !is_new) {
      csv.fail(fmt::format("site {} is already on line {}.", excerpt(id), earlier->second));
    }
  }
  if (ids.empty()) fail("{}: the file lists no sites.", path.string());
  return ids;
}

}  // namespace reprise::data
