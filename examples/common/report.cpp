#include "common/report.h"

#include <fmt/format.h>
#include <reprise/reprise.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "common/process.h"

namespace examples {
namespace {

using Json = nlohmann::ordered_json;
using reprise::OpProfile;
using reprise::Profile;

constexpr int kFormatVersion = 1;
constexpr int kRowsShown = 8;

/// How the step ran, and how much of it was outside kernels.
std::string summarise(const Report& report) {
  const Profile& profile = report.profile;
  if (profile.steps == 0) return "Too few steps ran to tell where the time goes.";
  // The last step of ragged batches is often a short one, which runs eagerly.
  std::string text =
      report.compile.why_eager.empty() || 2 * profile.replayed_steps > profile.steps
          ? fmt::format("The step replays a plan of {} launches", report.compile.launches)
          : fmt::format("The step runs eagerly, because {}", report.compile.why_eager);
  double in_kernels = 0;
  for (const OpProfile& op : profile.ops) in_kernels += op.seconds;
  // On a GPU the two come from different clocks, and kernels are timed apart from their graph.
  if (report.device.is_cuda()) return text + ".";
  return text + fmt::format("; kernels take {:.0f} % of its time.",
                            100 * in_kernels / profile.step_seconds);
}

Json to_json(const Settings& settings) {
  Json object = Json::object();
  for (const auto& setting : settings) {
    std::visit([&](const auto& value) { object[setting.first] = value; }, setting.second);
  }
  return object;
}

Json to_json(const reprise::Environment& environment) {
  return {{"version", REPRISE_VERSION},
          {"device", environment.device},
          {"device_name", environment.device_name},
          {"instruction_set", environment.instruction_set},
          {"threads", environment.threads},
          {"precision", environment.precision},
          {"build_type", environment.build_type},
          {"why_no_gpu", environment.why_no_gpu}};
}

Json metrics_of(const Report& report) {
  Json metrics = to_json(report.metrics);
  for (const MetricGroup& group : report.metric_groups) {
    metrics[group.kind][group.name] = to_json(group.metrics);
  }
  return metrics;
}

Json timing_of(const Report& report) {
  const Profile& profile = report.profile;
  return {{"step_ms", profile.steps > 0 ? Json(1e3 * profile.median_step_seconds) : Json()},
          {"warmup_ms", 1e3 * profile.warmup_seconds},
          {"steps", profile.steps},
          {"warmup_steps", profile.warmup_steps},
          {"replayed_steps", profile.replayed_steps},
          {"data_wait_fraction", report.data_wait_fraction.value_or(0)},
          {"peak_rss_mb", peak_resident_megabytes()}};
}

Json ops_of(const Profile& profile) {
  Json ops = Json::array();
  for (const OpProfile& op : profile.ops) {
    ops.push_back({{"op", op.op},
                   {"backward", op.backward},
                   {"kernel", op.kernel},
                   {"calls", op.calls},
                   {"timed_calls", op.timed_calls},
                   {"ms", 1e3 * op.seconds},
                   {"flops", op.flops},
                   {"bytes", op.bytes},
                   {"warmup_calls", op.warmup_calls},
                   {"warmup_ms", 1e3 * op.warmup_seconds}});
  }
  return ops;
}

void write(const std::string& path, const Json& json) {
  if (path.empty()) return;
  std::ofstream file(path);
  // A path need not be valid UTF-8.
  file << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
  file.close();
  if (!file) {
    throw reprise::Error(
        fmt::format("{}: cannot write it: {}.", path, std::generic_category().message(errno)));
  }
}

}  // namespace

void finish(const Report& report, const RunOptions& options) {
  std::string summary = summarise(report);
  if (report.profile.steps > 0 && report.data_wait_fraction) {
    summary +=
        fmt::format(" It waits for data {:.1f} % of the time.", 100 * *report.data_wait_fraction);
  }
  if (report.profile.steps > 0) fmt::print("\n{}{}\n", report.profile.table(kRowsShown), summary);

  Json json = {{"format_version", kFormatVersion},
               {"metrics", metrics_of(report)},
               {"timing", timing_of(report)},
               {"environment", to_json(reprise::environment(report.device))},
               {"config", to_json(report.config)},
               {"diagnosis", {{"summary", summary}}}};
  write(options.json, json);
  json["ops"] = ops_of(report.profile);
  write(options.profile, json);
}

}  // namespace examples
