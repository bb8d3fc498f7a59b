// Finds the configuration and the weights of a finished run, and reads its scaler.
#include "finished_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "config_file.h"

namespace examples::runoff {
namespace {

namespace fs = std::filesystem;
using reprise::Error;

/// The value under a key of a map.
Setting entry_of(const Setting& map, const std::string& key) {
  for (std::size_t i = 0; map.kind == Setting::Kind::map && i < map.items.size(); i += 2) {
    if (map.items[i].scalar != key) continue;
    Setting value = map.items[i + 1];
    value.key = map.key + "." + key;
    return value;
  }
  map.fail(fmt::format("it has no \"{}\". Use the columns that the run was trained on.", key));
}

Scale scale_from(const std::string& name, const Setting& mean, const Setting& deviation) {
  using Limits = std::numeric_limits<float>;
  return {name, static_cast<float>(mean.number(Limits::lowest(), Limits::max())),
          static_cast<float>(deviation.number(Limits::min(), Limits::max()))};
}

}  // namespace

fs::path weights_of_run(const fs::path& folder) {
  if (fs::exists(folder / kBestWeights)) return folder / kBestWeights;
  constexpr std::string_view kPrefix = "model_epoch";
  std::map<std::int64_t, fs::path> by_epoch;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix)) continue;
    std::int64_t epoch = 0;
    const auto [rest, error] =
        std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), epoch);
    if (error == std::errc() && std::string_view(rest) == ".pt") by_epoch[epoch] = entry;
  }
  if (!by_epoch.empty()) return by_epoch.rbegin()->second;
  throw Error(fmt::format("{}: the run has no model_epochNNN.pt. Name the weights with --load.",
                          folder.string()));
}

void open_finished_run(Options& options) {
  if (!options.config.empty()) throw Error("--run-dir has its own config.yml. Leave --config out.");
  const fs::path folder = options.run_dir;
  options.config = folder / "config.yml";
  if (!fs::exists(options.config)) {
    throw Error(fmt::format("--run-dir {}: there is no config.yml. Name the folder of one run.",
                            options.run_dir));
  }
  if (options.run.load.empty()) options.run.load = weights_of_run(folder);
  options.base_run = folder;
}

Scaler read_scaler(const fs::path& run_dir, const Task& task) {
  const fs::path file = run_dir / "train_data" / "train_data_scaler.yml";
  const std::vector<Setting> settings = read_settings(file);
  const auto section = [&](const std::string& key) -> Setting {
    const auto found = std::ranges::find(settings, key, &Setting::key);
    if (found == settings.end()) throw Error(fmt::format("{}: {} is missing.", file.string(), key));
    return *found;
  };
  const auto daily = [&](const std::string& name) {
    const auto value_in = [&](const std::string& key) {
      return entry_of(entry_of(entry_of(section(key), "data_vars"), name), "data");
    };
    return scale_from(name, value_in("xarray_feature_center"), value_in("xarray_feature_scale"));
  };

  Scaler scaler;
  for (const std::string& name : task.targets) scaler.targets.push_back(daily(name));
  for (const std::string& name : task.inputs) scaler.inputs.push_back(daily(name));
  for (const std::string& name : task.attributes) {
    scaler.attributes.push_back(scale_from(name, entry_of(section("attribute_means"), name),
                                           entry_of(section("attribute_stds"), name)));
  }
  return scaler;
}

}  // namespace examples::runoff
