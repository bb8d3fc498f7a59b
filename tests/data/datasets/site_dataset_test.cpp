#include "reprise/data/site_dataset.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/core/creation.h"
#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {
namespace {

using data::Date;
using data::DateOrder;
using data::Site;
using data::SiteDataset;
using data::SiteDatasetOptions;
using Names = std::vector<std::string>;

std::string reading_of(std::string_view text, std::optional<DateOrder> order = std::nullopt) {
  const std::optional<Date> date = Date::parse(text, order);
  return date ? to_string(*date) : "none";
}

std::string span_of(const Site& site) {
  return to_string(site.period.first) + " " + to_string(site.period.last);
}

data::Period period(std::string_view first, std::string_view last) {
  return {Date::parse(first).value_or(Date()), Date::parse(last).value_or(Date())};
}

TEST(Date, CountsDaysThroughLeapYears) {
  EXPECT_EQ(to_string(Date() - 1), "1969-12-31");
  EXPECT_EQ(period("2000-02-28", "2000-03-01").days(), 3);
  EXPECT_EQ(period("1900-02-28", "1900-03-01").days(), 2);
  EXPECT_EQ(period("2000-03-05", "2000-03-01").days(), 0);
  EXPECT_FALSE(Date::of({2000, 257, 1}));
}

TEST(Date, TakesEveryFormThatHasOneMeaning) {
  for (const char* text : {"2024-02-01", "2024/2/1", "20240201", "1 Feb 2024", "01-FEB-2024",
                           "February 1, 2024", "2024-02-01 00:00:00", "2024-02-01T12:00Z"}) {
    EXPECT_EQ(reading_of(text), "2024-02-01") << text;
  }
  EXPECT_EQ(reading_of("01/02/2024"), "none");
  EXPECT_EQ(reading_of("01/02/2024", DateOrder::day_first), "2024-02-01");
  EXPECT_EQ(reading_of("01/02/2024", DateOrder::month_first), "2024-01-02");
  for (const char* text : {"", "2023-02-29", "2024-02", "01/02/24", "45323", "2024-02-01x",
                           "2024-02-99999999999", "1 Foo 2024"}) {
    EXPECT_EQ(reading_of(text, DateOrder::day_first), "none") << text;
  }
}

SiteDataset read_one(std::string_view text, const SiteDatasetOptions& options = {}) {
  const TemporaryFolder folder;
  return read_site_csvs(folder.write("mill.csv", text), options);
}

TEST(SiteCsv, PutsRowsInOrderAndFillsGapsWithNan) {
  const SiteDataset dataset = read_one(
      "date,rain,flag,flow\n2001-01-04,4,ok,-999\n2001-01-01,1,ok,0.5\n2001-01-02,NA,est,\n");
  EXPECT_EQ(dataset.columns, (Names{"rain", "flow"}));
  const Site& site = dataset.sites.at(0);
  EXPECT_EQ(site.id, "mill");
  EXPECT_EQ(span_of(site), "2001-01-01 2001-01-04");
  EXPECT_TRUE(holds(tensor(site.values), {1, 0.5, NAN, NAN, NAN, NAN, 4, NAN}));
}

TEST(SiteCsv, KeepsOnlyTheColumnsAndDaysAskedFor) {
  constexpr std::string_view kText = "Year;Month;Day;a;b\n2001;1;1;1,5;2\n2001;1;2;3;4,5\n";
  const SiteDataset dataset =
      read_one(kText, {.columns = {"b", "a"}, .period = period("2001-01-02", "2001-12-31")});
  EXPECT_TRUE(holds(tensor(dataset.sites[0].values), {4.5, 3}));
  EXPECT_EQ(read_one(kText, {.period = period("1990-01-01", "1990-01-02")}).sites[0].period.days(),
            0);
}

TEST(SiteCsv, NeverGuessesWhetherTheDayComesFirst) {
  EXPECT_EQ(span_of(read_one("date,q\n01/02/2001,1\n13/02/2001,2\n").sites[0]),
            "2001-02-01 2001-02-13");
  EXPECT_EQ(span_of(read_one("date,q\n01/02/2001,1\n01/13/2001,2\n").sites[0]),
            "2001-01-02 2001-01-13");
  constexpr std::string_view kEither = "date,q\n01/02/2001,1\n02/02/2001,2\n";
  EXPECT_TRUE(throws([&] { read_one(kEither); }, {"mill.csv:2", "01/02/2001", "date_order"}));
  EXPECT_EQ(read_one(kEither, {.date_order = DateOrder::day_first}).sites[0].period.days(), 2);
  EXPECT_TRUE(throws([] { read_one("date,q\n13/01/2001,1\n01/14/2001,2\n"); },
                     {"mill.csv:3", "if the day comes first"}));
}

TEST(SiteCsv, NamesTheLineOfWhatItCannotRead) {
  const auto fails = [](std::string_view text, std::initializer_list<std::string_view> parts) {
    return throws([&] { read_one(text, {.columns = {"q"}}); }, parts);
  };
  EXPECT_TRUE(
      fails("date,q\n2001-01-01 06:00,1\n2001-01-01 18:00,2\n", {":3", "already on line 2"}));
  EXPECT_TRUE(fails("date,q\n2001-02-30,1\n", {":2", "2001-02-30"}));
  EXPECT_TRUE(fails("date,q\n2001-01-01,ice\n", {":2", "ice"}));
  EXPECT_TRUE(fails("date,q\n2001-01-01,1e39\n", {":2", "float32"}));
  EXPECT_TRUE(fails("date,flow\n2001-01-01,1\n", {"\"q\"", "\"flow\""}));
  EXPECT_TRUE(fails("when,q\n2001-01-01,1\n", {"date_column"}));
  EXPECT_TRUE(fails("date,q\n", {"no days"}));
}

class SiteFolder : public testing::Test {
 protected:
  SiteFolder() {
    folder_.write("007.csv", "date,q\n2001-01-01,1\n");
    folder_.write("b.csv", "q,date\n2,2002-01-01\n");
  }

  SiteDataset read(std::string_view attributes, const SiteDatasetOptions& options = {}) const {
    folder_.write("attributes.csv", attributes);
    return read_site_csvs(folder_.path(), options);
  }

  TemporaryFolder folder_;
};

TEST_F(SiteFolder, JoinsAttributesByIdEvenWithoutItsLeadingZeros) {
  const SiteDataset dataset = read("name,id,area,slope\nBeck,b,20,\nOther,c,1,1\nAire,7,10,3\n");
  EXPECT_EQ(dataset.attribute_names, (Names{"area", "slope"}));
  EXPECT_EQ(dataset.sites.at(0).id, "007");
  EXPECT_TRUE(holds(tensor(dataset.sites[0].attributes), {10, 3}));
  EXPECT_TRUE(holds(tensor(dataset.sites.at(1).attributes), {20, NAN}));
  EXPECT_TRUE(holds(tensor(dataset.sites[1].values), {2}));
}

TEST_F(SiteFolder, NamesWhatIsMissingOrRepeated) {
  EXPECT_TRUE(throws([&] { read("id,area\nb,1\n"); }, {"attributes.csv", "\"007\""}));
  EXPECT_TRUE(throws([&] { read("id,area\nb,1\n007,2\nb,3\n"); }, {":4", "already on line 2"}));
  EXPECT_TRUE(throws([&] { read("id,area\nb,1\n", {.attributes = Names{"slope"}}); }, {"slope"}));
  EXPECT_TRUE(throws([&] { read("id,area\nb,1\n", {.sites = {"7"}}); }, {"\"007\"", "zeros"}));
}

TEST(SiteList, KeepsIdsAsText) {
  const TemporaryFolder folder;
  const auto read = [&](std::string_view text) {
    return data::read_site_list(folder.write("basins.txt", text));
  };
  EXPECT_EQ(read("02\r\n\r\n 01 "), (Names{"02", "01"}));
  EXPECT_TRUE(throws([&] { read("1\n2\n1\n"); }, {"basins.txt:3", "already on line 1"}));
  EXPECT_TRUE(throws([&] { read("1,2\n"); }, {"one id on each line"}));
  EXPECT_TRUE(throws([&] { read("\n"); }, {"no sites"}));
}

/// One basin, whose area makes a cubic foot a second a millimetre a day.
class Camels : public testing::Test {
 protected:
  static constexpr std::string_view kDays = "2000 01 01 12\t1\t2\t3\t4\t5\n2000 1 2 12 6 7 8 9 10";

  Camels() {
    write_forcings("nldas/03", "2446575.5455488", "Year Mnth Day Hr\tA B C PRCP(mm/day)\tE", kDays);
    write("usgs_streamflow/01_streamflow_qc.txt",
          "01 2000 01 02    20.00 A:e\n01 2000 01 03  -999.00 M\n01 2000 01 04 0.00 A\n");
  }

  void write(const std::filesystem::path& name, std::string_view text) const {
    create_directories((folder_ / name).parent_path());
    folder_.write(name, text);
  }

  void write_forcings(const std::string& place, const std::string& area, const std::string& header,
                      std::string_view days) const {
    write("basin_mean_forcing/" + place + "/01_lump_x_forcing_leap.txt",
          "  44.82\n 133.00\n " + area + "\n" + header + "\n" + std::string(days));
  }

  SiteDataset read(const SiteDatasetOptions& options = {}) const {
    return read_camels_us(folder_.path(), options);
  }

  TemporaryFolder folder_;
};

TEST_F(Camels, JoinsForcingsAndDischargeByDate) {
  EXPECT_EQ(read().columns, (Names{"A", "B", "C", "PRCP(mm/day)", "E", "QObs(mm/d)"}));
  const Site site = read({.columns = {"QObs(mm/d)", "PRCP(mm/day)"}}).sites.at(0);
  EXPECT_EQ(site.id, "01");
  EXPECT_EQ(span_of(site), "2000-01-01 2000-01-04");
  EXPECT_TRUE(is_close(tensor(site.values), {NAN, 4, 20, 9, NAN, NAN, 0, NAN}));
}

TEST_F(Camels, SuffixesSeveralProductsAndTakesTheAreaOfTheLast) {
  // As in four of Maurer's files, the header leaves out the time and is in lower case.
  write_forcings("maurer", "4893151.0910976", "a b c prcp(mm/day) e", kDays);
  EXPECT_TRUE(throws([&] { read(); }, {"\"maurer\", \"nldas\"", "forcings"}));
  const SiteDataset dataset = read({.columns = {"A_nldas", "PRCP(mm/day)_maurer", "QObs(mm/d)"},
                                    .period = period("2000-01-02", "2000-01-02"),
                                    .forcings = {"nldas", "maurer"}});
  EXPECT_TRUE(is_close(tensor(dataset.sites[0].values), {6, 9, 10}));
}

TEST_F(Camels, GathersAttributesFromAllTables) {
  write("camels_attributes_v2.0/camels_a.txt", "gauge_id;x;cover\n02;1;Grass\n01;2.125;Forest\n");
  write("camels_attributes_v2.0/camels_b.txt", "gauge_id;y;z\n01;3;NA\n");
  EXPECT_TRUE(holds(tensor(read({.attributes = Names{"z", "y", "x"}}).sites[0].attributes),
                    {NAN, 3, 2.125}));
  EXPECT_TRUE(throws([&] { read({.attributes = Names{"w"}}); }, {"\"w\"", "\"x\", \"y\""}));
  EXPECT_TRUE(throws([&] { read({.attributes = Names{"cover"}}); }, {"camels_a.txt:3", "Forest"}));
}

TEST_F(Camels, NamesWhatIsMissingOrDamaged) {
  EXPECT_TRUE(throws([&] { read({.sites = {"02"}}); }, {"nldas", "\"02\""}));
  EXPECT_TRUE(throws([&] { read({.sites = {"01", "01"}}); }, {"\"01\"", "twice"}));
  EXPECT_TRUE(throws([&] { read({.columns = {"prcp(mm/day)"}}); }, {"leap.txt:4", "PRCP(mm/day)"}));
  EXPECT_TRUE(throws([&] { read({.forcings = {"daymet"}}); }, {"\"daymet\"", "\"nldas\""}));
  EXPECT_TRUE(
      throws([&] { data::read_camels_us(folder_ / "usgs_streamflow"); }, {"basin_mean_forcing"}));

  write_forcings("nldas/03", "5", "Year Mnth Day Hr A B C D E", kDays.substr(0, kDays.size() - 6));
  EXPECT_TRUE(throws([&] { read(); }, {"leap.txt:6", "expected 9 fields"}));
  write_forcings("nldas/03", "0", "Year Mnth Day Hr A B C D E", kDays);
  EXPECT_TRUE(throws([&] { read(); }, {"leap.txt:3", "area"}));
  write_forcings("nldas/03", "1", "Year Mnth Day Hr A B C D T(\xB0)", kDays);
  EXPECT_TRUE(throws([&] { read(); }, {"leap.txt:4", "T(\\xb0)"}));
}

TEST(RealCamels, HasTheDaysAndGapsOfTheDistribution) {
  REPRISE_SKIP_WITHOUT_DATA("camels_us");
  const SiteDataset dataset =
      data::read_camels_us(data_path("camels_us"), {.columns = {"QObs(mm/d)"}});
  ASSERT_EQ(dataset.sites.size(), 10);
  const Site& site = dataset.sites[0];
  EXPECT_EQ(span_of(site), "1980-01-01 2014-12-31");
  EXPECT_EQ(std::ranges::count_if(site.values, [](float flow) { return std::isnan(flow); }), 92);
  EXPECT_FLOAT_EQ(site.values[0], 395 * 28316846.592 * 86400 / 587675987e6);
}

}  // namespace
}  // namespace reprise::test
