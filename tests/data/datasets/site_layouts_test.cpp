// Sites in netCDF files and in Caravan's folders, and one at a time.
#include <dlfcn.h>

#include <cmath>

#include "reprise/data/site_dataset.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

bool has_netcdf() { return dlopen("libnetcdf.so", RTLD_NOW) != nullptr; }

TEST(SiteNetcdf, AppliesTheConventionsForTimesGapsAndScales) {
  if (!has_netcdf()) GTEST_SKIP() << "libnetcdf is not installed.";
  const data::SiteDataset dataset = data::read_sites(fixture_path("netcdf"));
  EXPECT_EQ(dataset.columns, (std::vector<std::string>{"rain", "flow"}));
  ASSERT_EQ(dataset.sites.size(), 2);
  for (const data::Site& site : dataset.sites) {
    EXPECT_EQ(to_string(site.period.first), "2024-02-28") << site.id;
    EXPECT_TRUE(holds(tensor(site.values), {0.5, 1, NAN, 2, NAN, NAN, 2, NAN})) << site.id;
  }
  EXPECT_TRUE(throws([] { data::read_sites(fixture_path("netcdf"), {.columns = {"area"}}); },
                     {"classic.nc", "\"area\"", "\"rain\""}));
}

TEST(SiteNetcdf, RefusesAFileThatIsCutShort) {
  if (!has_netcdf()) GTEST_SKIP() << "libnetcdf is not installed.";
  const TemporaryFolder folder;
  for (const char* name : {"netcdf/classic.nc", "netcdf/plain.nc"}) {
    const std::string bytes = read_file(fixture_path(name));
    for (const std::size_t size : {std::size_t{0}, bytes.size() / 2, bytes.size() - 6}) {
      EXPECT_TRUE(throws([&] { data::read_sites(folder.write("cut.nc", bytes.substr(0, size))); },
                         {"cut.nc", "not a whole"}));
    }
  }
}

TEST(Caravan, JoinsItsSubsetsAndGivesOneSiteAtATime) {
  const TemporaryFolder folder;
  for (const char* path :
       {"timeseries/csv/a", "timeseries/csv/b", "attributes/a", "attributes/b"}) {
    create_directories(folder / path);
  }
  folder.write("timeseries/csv/a/a_1.csv", "date,rain,streamflow\n2001-01-01,1,2\n");
  folder.write("timeseries/csv/b/b_1.csv", "date,rain\n2001-01-01,3\n");
  folder.write("attributes/a/attributes_other_a.csv", "gauge_id,area\na_1,10\n");
  folder.write("attributes/b/attributes_other_b.csv", "gauge_id,area\nb_1,20\n");
  EXPECT_TRUE(throws([&] { data::read_sites(folder.path()); }, {"b_1.csv", "streamflow"}));

  std::vector<float> seen;
  data::for_each_site(
      folder.path(), {.optional_columns = {"streamflow"}}, [&](const data::SiteDataset& one) {
        ASSERT_EQ(one.sites.size(), 1);
        seen.insert(seen.end(), one.sites[0].values.begin(), one.sites[0].values.end());
        seen.push_back(static_cast<float>(one.sites[0].attributes.at(0)));
      });
  EXPECT_TRUE(holds(tensor(seen), {1, 2, 10, 3, NAN, 20}));
}

}  // namespace
}  // namespace reprise::test
