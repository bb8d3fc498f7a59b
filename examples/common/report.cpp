// Prints the profile, and writes the results as JSON.
#include "common/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/commit.h"
#include "common/output_files.h"
#include "common/process.h"

namespace examples {
namespace {

using Json = nlohmann::ordered_json;
using reprise::Profile;

constexpr int kRowsShown = 8;

std::string how_it_ran(const Report& report) {
  if (report.compile.why_eager.empty() ||
      2 * report.profile.replayed_steps > report.profile.steps) {
    return fmt::format("The step replays a plan of {} launches.", report.compile.launches);
  }
  return fmt::format("The step runs eagerly, because {}.", report.compile.why_eager);
}

Json to_json(const Settings& settings) {
  Json object = Json::object();
  for (const auto& setting : settings) {
    std::visit([&](const auto& value) { object[setting.first] = value; }, setting.second);
  }
  return object;
}

Json metrics_of(const Report& report) {
  Json metrics = to_json(report.metrics);
  for (const MetricGroup& group : report.metric_groups) {
    metrics[group.kind][group.name] = to_json(group.metrics);
  }
  for (const auto& [name, list] : report.metric_lists) metrics[name] = list;
  return metrics;
}

double exchanged_bytes_a_step(const Profile& profile) {
  double bytes = 0;
  for (const reprise::OpProfile& op : profile.ops) {
    if (op.kernel.starts_with("collective")) bytes += op.bytes;
  }
  return profile.steps > 0 ? bytes / static_cast<double>(profile.steps) : 0;
}

std::string in_brief(const Profile& profile) {
  std::string verdict = reprise::diagnose(profile).brief();
  if (profile.steps == 0) return verdict;
  return fmt::format("{}{:.3f} ms a step. --profile run.html tells where the time goes.\n", verdict,
                     1e3 * profile.median_step_seconds);
}

std::string in_full(const Report& report, const Profile& profile) {
  std::string text;
  if (profile.steps > 0)
    text = fmt::format("{}{}\n", profile.table(kRowsShown), how_it_ran(report));
  if (const double bytes = exchanged_bytes_a_step(profile); bytes > 0) {
    text += fmt::format("Each rank exchanges {:.0f} bytes in a step.\n", bytes);
  }
  return text + '\n' + to_string(reprise::diagnose(profile));
}

Profile completed_profile(const Report& report, const RunOptions& options) {
  Profile profile = report.profile;
  const std::string& input = options.data.empty() ? options.predict_on : options.data;
  profile.name += " on " + (input.empty() ? "generated data" : input);
  profile.confusion = report.confusion;
  profile.machine = reprise::machine(report.device);
  profile.machine.commit = commit();
  if (profile.steps > 0) profile.ceilings = reprise::measure_ceilings(report.device);
  const Json config = to_json(report.config);
  for (const auto& item : config.items()) {
    const Json& value = item.value();
    profile.config.emplace_back(item.key(),
                                value.is_string() ? value.get<std::string>() : value.dump());
  }
  return profile;
}

/// The profile without its timeline, and with what only the example knows.
std::string results_of(const Report& report, Profile profile, double peak_megabytes) {
  profile.timeline.clear();
  Json results = {{"format_version", nullptr}, {"metrics", metrics_of(report)}};
  results.update(Json::parse(reprise::to_json(profile)));
  results["config"] = to_json(report.config);
  results["timing"]["peak_rss_mb"] = peak_megabytes;
  results["timing"]["exchanged_bytes_per_step"] = exchanged_bytes_a_step(profile);
  // A path need not be valid UTF-8.
  return results.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

void complete_config(Report& report, const RunOptions& options) {
  if (std::ranges::count(report.config, "generated_data", &Settings::value_type::first) == 0) {
    report.config.emplace_back("generated_data",
                               options.data.empty() && options.predict_on.empty());
  }
  report.config.emplace_back("ranks", std::int64_t{options.group.size()});
}

}  // namespace

void Report::add_metrics(const Settings& more) {
  metrics.insert(metrics.end(), more.begin(), more.end());
}

void Report::add_losses() { add_metrics({{"first_loss", first_loss}, {"last_loss", last_loss}}); }

void Report::adopt(const reprise::Profiler& profiler, const reprise::CompileStats& stats) {
  if (profile.warmup_steps > 0) return;
  profile = profiler.profile();
  compile = stats;
}

std::string percent(double share) {
  return std::isnan(share) ? "none" : fmt::format("{:.1f} %", 100 * share);
}

void write_json(Report report, const RunOptions& options) {
  if (options.json.empty()) return;
  complete_config(report, options);
  replace_file(options.json,
               results_of(report, completed_profile(report, options), peak_resident_megabytes()));
}

void finish(Report report, const RunOptions& options) {
  if (!options.leads()) return;
  complete_config(report, options);
  // Before the ceilings are measured, which takes memory.
  const double peak_megabytes = peak_resident_megabytes();
  const Profile profile = completed_profile(report, options);
  if (profile.warmup_steps > 0) {
    fmt::print("\n{}", options.profile.empty() ? in_brief(profile) : in_full(report, profile));
  }
  if (!options.json.empty())
    replace_file(options.json, results_of(report, profile, peak_megabytes));
  if (!options.profile.empty()) reprise::save_profile(profile, options.profile);
}

}  // namespace examples
