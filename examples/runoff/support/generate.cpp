// A random weather generator and a bucket model of each basin.
#include "generate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "reprise/core/random.h"

namespace examples::runoff {
namespace {

using namespace reprise;

constexpr data::Date kFirstDay = data::Date() + 10'957;  // 2000-01-01
constexpr double kDaysPerYear = 365.25;
constexpr double kWetDayShare = 0.35;
constexpr double kMeanRain = 9;                // mm on a wet day
constexpr double kMeltPerDegree = 3;           // mm a day
constexpr double kEvaporationPerDegree = 0.2;  // mm a day, from a full soil

/// Depths of water are in millimetres.
struct Basin {
  double mean_temperature, soil_capacity, recession;
  double snow = 0, soil = 0, reservoir = 0;

  double flow_after(double precipitation, double temperature) {
    snow += precipitation;
    const double melt = temperature <= 0 ? 0 : precipitation + kMeltPerDegree * temperature;
    const double water = std::min(snow, melt);
    snow -= water;

    const double wetness = std::min(soil / soil_capacity, 1.0);
    const double runoff = water * wetness * wetness;
    soil += water - runoff - kEvaporationPerDegree * std::max(temperature, 0.0) * wetness;
    reservoir += runoff;
    const double flow = recession * reservoir;
    reservoir -= flow;
    return flow;
  }
};

data::Site simulate(std::int64_t number, std::int64_t days, Generator& generator) {
  const RandomOptions random{.generator = &generator};
  const std::vector<double> traits = rand(3, random).to_vector<double>();
  Basin basin{.mean_temperature = 3 + 12 * traits[0],
              .soil_capacity = 80 + 220 * traits[1],
              .recession = 0.05 + 0.25 * traits[2]};
  data::Site site{.id = fmt::format("generated_{:02}", number + 1),
                  .period = {kFirstDay, kFirstDay + (days - 1)},
                  .attributes = {basin.mean_temperature, basin.soil_capacity, basin.recession}};

  const std::vector<double> chances = rand(days, random).to_vector<double>();
  const std::vector<double> noise = randn(days, random).to_vector<double>();
  site.values.reserve(3 * days);
  double anomaly = 0;
  for (std::int64_t day = 0; day < days; ++day) {
    const double season = -std::cos(2 * std::numbers::pi * static_cast<double>(day) / kDaysPerYear);
    anomaly = 0.7 * anomaly + 2 * noise[day];
    const double temperature = basin.mean_temperature + 11 * season + anomaly;
    const double rain = kMeanRain * std::max(std::log(kWetDayShare / (1 - chances[day])), 0.0);
    for (const double value : {rain, temperature, basin.flow_after(rain, temperature)}) {
      site.values.push_back(static_cast<float>(value));
    }
  }
  return site;
}

}  // namespace

data::SiteDataset generate_basins(std::int64_t count, std::int64_t years) {
  data::SiteDataset dataset{.columns = {"precipitation", "temperature", data::kCamelsDischarge},
                            .attribute_names = {"mean_temperature", "soil_capacity", "recession"}};
  const auto days = static_cast<std::int64_t>(kDaysPerYear * static_cast<double>(years));
  Generator generator(1);
  for (std::int64_t i = 0; i < count; ++i) dataset.sites.push_back(simulate(i, days, generator));
  return dataset;
}

}  // namespace examples::runoff
