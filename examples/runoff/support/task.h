// From the options and the files to what the model trains on.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "options.h"
#include "reprise/data/site_dataset.h"

namespace examples::runoff {

/// The basins and days for training, validation or testing.
struct Part {
  std::string name;
  std::vector<std::size_t> basins = {};  ///< None if the run does not use this part.
  reprise::data::Period period = {};
};

struct Task {
  std::vector<std::string> inputs;
  std::vector<std::string> targets;
  std::vector<std::string> attributes;  ///< In alphabetical order, as NeuralHydrology has them.
  /// A basin is held once, as it is in the files. A day's values are its inputs and then its
  /// targets.
  std::vector<reprise::data::Site> basins;
  Part train, validation, test;

  /// The values of a day within the basin's period.
  std::span<const float> day(const reprise::data::Site& basin, reprise::data::Date date) const {
    const std::size_t width = inputs.size() + targets.size();
    return std::span(basin.values).subspan((date - basin.period.first) * width, width);
  }
  std::span<const float> observed(const reprise::data::Site& basin,
                                  reprise::data::Date date) const {
    return day(basin, date).last(targets.size());
  }
};

bool has_gap(std::span<const float> values);
bool has_value(std::span<const float> values);

/// Whether the basins in `path` are to be read as CAMELS US.
bool is_camels(const std::string& path, const Options& options);
/// How the flags say to read the files, and the columns that they name.
reprise::data::SiteDatasetOptions reading_options(const Options& options);

/// The days that are in both periods.
reprise::data::Period overlap(reprise::data::Period a, reprise::data::Period b);

/// Reads or generates the basins. Without a configuration file, it chooses the columns and periods
/// that the options leave open. `fits_scaler` asks for the training part even if nothing trains.
Task make_task(const Options& options, bool fits_scaler);

}  // namespace examples::runoff
