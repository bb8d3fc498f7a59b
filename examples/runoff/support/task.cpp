// Reads the basins, and settles the training, validation and test periods.
#include "task.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "columns.h"
#include "generate.h"
#include "reprise/kernels/error.h"

namespace examples::runoff {
namespace {

using namespace reprise;
using data::Date;
using data::Period;
using Names = std::vector<std::string>;

constexpr double kTrainShare = 0.6;
constexpr double kValidationShare = 0.15;

/// A part that the run uses, before the files are read.
struct Request {
  Part* part;
  std::optional<Period> period;
  Names basins;  // Empty for all basins.
};

Period period_of(const PartOptions& part) {
  const std::optional<Date> first = Date::parse(part.start);
  const std::optional<Date> last = Date::parse(part.end);
  if (!first || !last) {
    throw Error(fmt::format("the {0} period has no {1}. Set {0}_{1}_date, or pass --{0}-{1}.",
                            part.name, first ? "end" : "start"));
  }
  if (*last < *first) {
    throw Error(fmt::format("the {} period ends on {}, before it starts on {}.", part.name,
                            part.end, part.start));
  }
  return {*first, *last};
}

bool has_dates(const PartOptions& part) { return !part.start.empty() || !part.end.empty(); }

std::vector<Request> make_requests(Task& task, const Options& options, bool fits_scaler) {
  const bool is_configured = !options.config.empty();
  // Chosen periods could overlap one that is given, so either all are chosen or none.
  const bool is_dated = is_configured || has_dates(options.train) ||
                        has_dates(options.validation) || has_dates(options.test);
  const bool trains = options.run.epochs > 0;
  const bool validates = trains && options.validate_every > 0 &&
                         (is_configured || !is_dated || has_dates(options.validation));

  if (trains && !validates && (options.run.patience > 0 || options.plateau_factor < 1)) {
    throw Error(
        "early stopping and the plateau schedule need validation. Set validate_every and "
        "the validation period.");
  }

  std::vector<Request> requests;
  const auto request = [&](Part& part, const PartOptions& given) {
    requests.push_back(
        {&part, is_dated ? std::optional(period_of(given)) : std::nullopt,
         given.basin_file.empty() ? Names() : data::read_site_list(given.basin_file)});
  };
  if (trains || fits_scaler) request(task.train, options.train);
  if (validates) request(task.validation, options.validation);
  request(task.test, options.test);
  return requests;
}

std::vector<double> gap_values_of(const Options& options) {
  std::vector<double> values;
  for (const std::string& text : options.gap_values) {
    if (text == "none") continue;
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, values.emplace_back());
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      throw Error(fmt::format("--gap-values: \"{}\" is neither a number nor none.", text));
    }
  }
  return values;
}

/// Asks for no more basins, days and columns than the run needs.
data::SiteDatasetOptions reading_for(const Options& options, std::span<const Request> requests) {
  data::SiteDatasetOptions reading = reading_options(options);
  // Basins that are only tested may be ungauged.
  if (requests.size() == 1 || options.test.basin_file != options.train.basin_file) {
    reading.optional_columns = options.targets;
  }
  for (const Request& request : requests) {
    reading.sites.insert(reading.sites.end(), request.basins.begin(), request.basins.end());
    if (!request.period) continue;
    const Period needed{request.period->first - options.seq_length, request.period->last};
    const Period others = reading.period.value_or(needed);
    reading.period = {std::min(others.first, needed.first), std::max(others.last, needed.last)};
  }
  std::ranges::sort(reading.sites);
  reading.sites.erase(std::unique(reading.sites.begin(), reading.sites.end()), reading.sites.end());
  if (std::ranges::any_of(requests, &Names::empty, &Request::basins)) reading.sites.clear();
  return reading;
}

std::vector<std::size_t> positions_of(const Names& ids, std::span<const data::Site> basins,
                                      const std::string& part) {
  std::vector<std::size_t> positions(ids.empty() ? basins.size() : ids.size());
  std::iota(positions.begin(), positions.end(), 0);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    positions[i] = std::ranges::find(basins, ids[i], &data::Site::id) - basins.begin();
    if (positions[i] < basins.size()) continue;
    throw Error(fmt::format("the {} basin \"{}\" is not in the data.", part, ids[i]));
  }
  return positions;
}

bool is_empty_column(const Task& task, std::size_t column) {
  for (const data::Site& basin : task.basins) {
    for (Date date = basin.period.first; date <= basin.period.last; date = date + 1) {
      if (!std::isnan(task.day(basin, date)[column])) return false;
    }
  }
  return true;
}

/// Such a column would otherwise show only as a lack of windows. Where there is no day at all, the
/// dates are at fault.
void refuse_empty_column(const Task& task, std::size_t column, const std::string& name,
                         std::string_view remedy) {
  const auto has_days = [](const data::Site& basin) { return basin.period.days() > 0; };
  if (!is_empty_column(task, column) || std::ranges::none_of(task.basins, has_days)) return;
  throw Error(
      fmt::format("the column \"{}\" has no value on any day that was read. {}", name, remedy));
}

/// Gauges mark their gaps in many ways, such as -999.9 and -1. Further targets, such as a
/// temperature, may be negative.
void refuse_negative_flow(const Task& task) {
  for (const data::Site& basin : task.basins) {
    for (Date date = basin.period.first; date <= basin.period.last; date = date + 1) {
      const float flow = task.observed(basin, date)[0];
      if (!(flow < 0)) continue;
      throw Error(fmt::format(
          "basin {0} has a \"{1}\" of {2} on {3}. If that marks a gap, pass --gap-values={2}, with "
          "any other marks. If it can be negative, put none among the --gap-values.",
          basin.id, task.targets[0], flow, to_string(date)));
    }
  }
}

/// Cuts the days with an observed flow after a full window into three periods. Without a gauge,
/// they are all for the test.
void choose_periods(Task& task, std::int64_t window_days, bool is_gauged) {
  std::optional<Period> usable;
  for (const data::Site& basin : task.basins) {
    std::int64_t run = 0;
    for (Date date = basin.period.first; date <= basin.period.last; date = date + 1) {
      const std::span<const float> day = task.day(basin, date);
      run = has_gap(day.first(task.inputs.size())) ? 0 : run + 1;
      if (run < window_days || (is_gauged && !has_value(task.observed(basin, date)))) continue;
      usable = usable ? Period{std::min(usable->first, date), std::max(usable->last, date)}
                      : Period{date, date};
    }
  }
  if (!usable) {
    throw Error(fmt::format("no basin has {}{} days of inputs without a gap. Lower --seq-length.",
                            is_gauged ? "an observed flow after " : "", window_days));
  }
  task.test.period = *usable;
  if (!is_gauged) return;
  const auto after = [&](double share) {
    return usable->first + std::llround(share * static_cast<double>(usable->days()));
  };
  task.train.period = {usable->first, after(kTrainShare) - 1};
  task.validation.period = {after(kTrainShare), after(kTrainShare + kValidationShare) - 1};
  task.test.period = {after(kTrainShare + kValidationShare), usable->last};
}

}  // namespace

bool has_gap(std::span<const float> values) {
  return std::ranges::any_of(values, [](float value) { return std::isnan(value); });
}

bool has_value(std::span<const float> values) {
  return std::ranges::any_of(values, [](float value) { return !std::isnan(value); });
}

bool is_camels(const std::string& path, const Options& options) {
  if (path.empty()) return false;
  return options.dataset == "auto" ? data::is_camels_us(path) : options.dataset == "camels_us";
}

data::SiteDatasetOptions reading_options(const Options& options) {
  data::SiteDatasetOptions reading{.forcings = options.forcings,
                                   .date_column = options.date_column,
                                   .id_column = options.id_column,
                                   .gap_values = gap_values_of(options),
                                   .csv = options.csv.options()};
  if (options.date_order == "day-first") reading.date_order = data::DateOrder::day_first;
  if (options.date_order == "month-first") reading.date_order = data::DateOrder::month_first;
  if (!options.inputs.empty() && !options.targets.empty()) {
    reading.columns = Columns{options.inputs, options.targets}.daily();
  }
  if (names_attributes(options)) reading.attributes = named_attributes(options);
  reading.netcdf = options.dataset != "csv";
  return reading;
}

Period overlap(Period a, Period b) {
  return {std::max(a.first, b.first), std::min(a.last, b.last)};
}

Task make_task(const Options& options, bool fits_scaler) {
  Task task{.train = {"train"}, .validation = {"validation"}, .test = {"test"}};
  const std::vector<Request> requests = make_requests(task, options, fits_scaler);
  const data::SiteDatasetOptions reading = reading_for(options, requests);

  const std::string& path = options.run.data;
  const bool camels = is_camels(path, options);
  data::SiteDataset dataset =
      path.empty()     ? generate_basins(options.generated_basins, options.generated_years)
      : camels         ? data::read_camels_us(path, reading)
      : reading.netcdf ? data::read_sites(path, reading)
                       : data::read_site_csvs(path, reading);
  const Columns columns = choose_columns(dataset, options, camels);
  keep_columns(dataset, columns);
  task.inputs = columns.inputs;
  task.targets = columns.targets;
  task.attributes = columns.attributes;
  task.basins = std::move(dataset.sites);
  const bool may_be_negative = std::ranges::count(options.gap_values, "none") > 0;
  if (!path.empty() && !camels && !may_be_negative) refuse_negative_flow(task);

  for (const auto& [part, period, basins] : requests) {
    part->basins = positions_of(basins, task.basins, part->name);
    if (period) part->period = *period;
  }
  for (std::size_t i = 0; i < task.inputs.size(); ++i) {
    refuse_empty_column(task, i, task.inputs[i], "Name the other inputs with --inputs.");
  }
  if (reading.period) return task;
  const std::size_t flow = task.inputs.size();
  if (!task.train.basins.empty()) {
    refuse_empty_column(task, flow, task.targets[0], "Name the flow with --target.");
  }
  choose_periods(task, options.seq_length, !is_empty_column(task, flow));
  return task;
}

}  // namespace examples::runoff
