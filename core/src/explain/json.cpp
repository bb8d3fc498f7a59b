// A profile as JSON. Each struct's keys are listed once, in a function that both directions call.
#include "explain/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "profile/time_budget.h"
#include "reprise/core/detail/bounded_json.h"
#include "reprise/core/diagnosis.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise {
namespace {

using detail::fail;
using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr Stall::Kind kStallKinds[] = {Stall::Kind::host_read, Stall::Kind::copy,
                                       Stall::Kind::synchronization, Stall::Kind::plan_miss};

template <class T, class Row>
concept Is = std::same_as<std::remove_const_t<T>, Row>;

/// Seconds that the file holds as milliseconds.
template <class Number>
struct Ms {
  explicit Ms(Number& value) : seconds(value) {}
  Number& seconds;
};

void fields(Is<OpProfile> auto& op, auto& field) {
  field("op", op.op)("backward", op.backward)("kernel", op.kernel)("module", op.module);
  field("calls", op.calls)("timed_calls", op.timed_calls)("ms", Ms(op.seconds));
  field("flops", op.flops)("bytes", op.bytes);
  field("warmup_calls", op.warmup_calls)("warmup_ms", Ms(op.warmup_seconds));
  if (!field.has("shapes")) return;
  field("shapes", op.shapes)("longest_ms", Ms(op.longest_seconds));
  field("repeated_bytes", op.repeated_bytes);
}

void fields(Is<ModuleProfile> auto& row, auto& field) {
  field("module", row.module)("calls", row.calls)("flops", row.flops)("bytes", row.bytes);
  field("forward_ms", Ms(row.forward_seconds))("backward_ms", Ms(row.backward_seconds));
}

void fields(Is<Stall> auto& stall, auto& field) {
  field("kind", stall.kind)("what", stall.what)("calls", stall.calls);
  field("ms", Ms(stall.seconds))("bytes", stall.bytes);
}

void fields(Is<LoaderProfile> auto& loader, auto& field) {
  field("batches", loader.batches)("workers", loader.workers)("wait_ms", Ms(loader.wait_seconds));
  field("wait_in_steps_ms", Ms(loader.wait_in_steps_seconds));
  field("batch_computing_ms", Ms(loader.computing_seconds));
  field("batch_asleep_ms", Ms(loader.asleep_seconds));
}

void fields(Is<Interference> auto& seen, auto& field) {
  field("ms", Ms(seen.seconds))("running_ms", Ms(seen.running_seconds));
  field("waiting_ms", Ms(seen.waiting_seconds))("throttled_ms", Ms(seen.throttled_seconds));
  field("busy_ms", Ms(seen.busy_seconds))("others_ms", Ms(seen.others_seconds));
  field("stolen_ms", Ms(seen.stolen_seconds));
  field("major_faults", seen.major_faults)("swapped_bytes", seen.swapped_bytes);
  field("gpu_other_processes", seen.gpu_other_processes);
  field("gpu_clock_lost_to_power", seen.gpu_clock_lost_to_power);
  field("gpu_clock_lost_to_heat", seen.gpu_clock_lost_to_heat);
}

void fields(Is<SparseLayerProfile> auto& layer, auto& field) {
  field("module", layer.module)("density", layer.density);
  field("break_even", layer.break_even)("slowdown", layer.slowdown);
}

void fields(Is<DroppedKernel> auto& dropped, auto& field) {
  field("kernel", dropped.kernel)("reason", dropped.reason);
  field("times", dropped.times)("everywhere", dropped.everywhere);
}

void fields(Is<StepSample> auto& sample, auto& field) {
  field("step", sample.step)("ms", Ms(sample.seconds))("loop_ms", Ms(sample.loop_seconds));
}

void fields(Is<Curve> auto& curve, auto& field) {
  field("name", curve.name)("points", curve.points);
}

void fields(Is<ConfusionRow> auto& row, auto& field) {
  field("label", row.label)("predicted", row.predicted);
}

void fields(Is<Machine> auto& m, auto& field) {
  field("version", m.version)("commit", m.commit)("compiler", m.compiler);
  field("build_type", m.build_type)("optimized", m.is_optimized);
  field("device", m.device)("device_name", m.device_name)("instruction_set", m.instruction_set);
  field("best_instruction_set", m.best_instruction_set);
  field("threads", m.threads)("usable_cores", m.usable_cores)("precision", m.precision);
  field("has_gpu", m.has_gpu)("has_tf32", m.has_tf32)("why_no_gpu", m.why_no_gpu);
  if (field.has("has_bf16")) field("has_bf16", m.has_bf16);
}

void fields(Is<Ceilings> auto& ceilings, auto& field) {
  field("flops_per_second", ceilings.flops_per_second);
  field("tf32_flops_per_second", ceilings.tf32_flops_per_second);
  if (field.has("bf16_flops_per_second"))
    field("bf16_flops_per_second", ceilings.bf16_flops_per_second);
  field("memory_bytes_per_second", ceilings.memory_bytes_per_second);
  field("cache_bytes_per_second", ceilings.cache_bytes_per_second);
  field("launch_ms", Ms(ceilings.launch_seconds));
}

/// The keys of the object "timing".
void fields(Is<Profile> auto& profile, auto& field) {
  field("step_ms", Ms(profile.median_step_seconds))("warmup_ms", Ms(profile.warmup_seconds));
  field("steps", profile.steps)("warmup_steps", profile.warmup_steps);
  field("replayed_steps", profile.replayed_steps)("all_steps_ms", Ms(profile.step_seconds));
  field("loop_ms", Ms(profile.loop_seconds))("peak_tensor_bytes", profile.peak_memory_bytes);
  if (field.has("trace_ms")) field("trace_ms", Ms(profile.trace_seconds));
}

struct Writer {
  static bool has(const char* /*key*/) { return true; }
  Writer& operator()(const char* key, const auto& value) {
    object[key] = value;
    return *this;
  }
  Writer& operator()(const char* key, Ms<const double> time) {
    return (*this)(key, 1e3 * time.seconds);
  }
  Writer& operator()(const char* key, Stall::Kind kind) { return (*this)(key, to_string(kind)); }

  Json object = Json::object();
};

Json write(const auto& row) {
  Writer writer;
  fields(row, writer);
  return std::move(writer.object);
}

template <class Row>
Json write_all(const std::vector<Row>& rows) {
  Json list = Json::array();
  for (const Row& row : rows) list.push_back(write(row));
  return list;
}

Json write_finding(const Finding& finding) {
  return {{"cause", to_string(finding.cause)},
          {"verdict", finding.verdict},
          {"evidence", finding.evidence},
          {"remedy", finding.remedy},
          {"max_speedup", finding.max_speedup ? Json(*finding.max_speedup) : Json()}};
}

Json write_diagnosis(const Diagnosis& diagnosis) {
  Json problems = Json::array();
  for (const Finding& problem : diagnosis.problems) problems.push_back(write_finding(problem));
  return {{"summary", diagnosis.verdict().verdict},
          {"cause", to_string(diagnosis.verdict().cause)},
          {"problems", problems},
          {"bound", write_finding(diagnosis.bound)},
          {"larger_batch", diagnosis.larger_batch},
          {"in_bf16", diagnosis.in_bf16}};
}

Json write_timing(const Profile& profile) {
  Json timing = write(profile);
  timing["data_wait_fraction"] = 0;
  if (profile.steps == 0) timing["step_ms"] = nullptr;
  if (profile.loop_seconds <= 0) return timing;
  const detail::TimeBudget budget(profile);
  timing["data_wait_fraction"] = budget.share(budget.waiting);
  timing["kernel_fraction"] = budget.share(budget.working);
  timing["launch_fraction"] = budget.share(budget.launching);
  timing["between_steps_fraction"] = budget.share(budget.between);
  return timing;
}

/// Chrome's trace events, in microseconds, with a thread for each track.
Json write_trace(const std::vector<TimelineSpan>& timeline) {
  Json events = Json::array();
  std::vector<std::string> tracks;
  const auto microseconds = [](double seconds) { return std::round(1e9 * seconds) / 1e3; };
  for (const TimelineSpan& span : timeline) {
    const auto thread = std::ranges::find(tracks, span.track) - tracks.begin() + 1;
    if (thread > std::ssize(tracks)) {
      tracks.push_back(span.track);
      events.push_back({{"ph", "M"},
                        {"name", "thread_name"},
                        {"pid", 1},
                        {"tid", thread},
                        {"args", {{"name", span.track}}}});
    }
    Writer event;
    event("ph", "X")("name", span.name)("cat", span.category)("pid", 1)("tid", thread);
    event("ts", microseconds(span.start_seconds))("dur", microseconds(span.seconds));
    if (!span.module.empty()) event.object["args"]["module"] = span.module;
    events.push_back(std::move(event.object));
  }
  return events;
}

/// Reads one object's keys, and names the one that is missing or wrong.
class Reader {
 public:
  Reader(const Json& object, std::string place) : object_(object), place_(std::move(place)) {}

  bool has(const char* key) const { return object_.is_object() && object_.contains(key); }

  const Json& at(const char* key) const {
    if (!has(key)) fail("{} has no \"{}\".", place_, key);
    return object_.at(key);
  }

  template <class T>
  Reader& operator()(const char* key, T& value) {
    const Json& given = at(key);
    if constexpr (std::is_same_v<T, bool>) {
      require(given.is_boolean(), key, "true or false");
    } else if constexpr (std::is_arithmetic_v<T>) {
      constexpr double kMost = std::is_same_v<T, int> ? 1e9 : std::is_integral_v<T> ? 1e15 : 1e30;
      require(given.is_number() && given.get<double>() >= 0 && given.get<double>() <= kMost, key,
              fmt::format("a number from 0 to {:g}", kMost));
    } else {
      require(given.is_string(), key, "text");
    }
    value = given.get<T>();
    return *this;
  }

  Reader& operator()(const char* key, Ms<double> time) {
    if (at(key).is_null()) return *this;
    (*this)(key, time.seconds);
    time.seconds /= 1e3;
    return *this;
  }

  Reader& operator()(const char* key, Stall::Kind& kind) {
    const auto* found = std::ranges::find_if(
        kStallKinds, [&](Stall::Kind each) { return at(key) == to_string(each); });
    require(found != std::end(kStallKinds), key, "a kind of stall");
    kind = *found;
    return *this;
  }

  Reader& operator()(const char* key, std::vector<std::pair<std::int64_t, double>>& points) {
    for (const Json& point : list(key)) {
      require(point.is_array() && point.size() == 2 && point[0].is_number_integer(), key,
              "pairs of a step and a value");
      // JSON has no NaN or infinity, which are written as null.
      points.emplace_back(
          point[0].get<std::int64_t>(),
          point[1].is_number() ? point[1].get<double>() : std::numeric_limits<double>::quiet_NaN());
    }
    return *this;
  }

  Reader& operator()(const char* key, std::vector<std::string>& names) {
    for (const Json& name : list(key)) {
      require(name.is_string(), key, "a list of names");
      names.push_back(name.get<std::string>());
    }
    return *this;
  }

  void read(const char* key, auto& row) const {
    Reader inner(at(key), fmt::format("{}: \"{}\"", place_, key));
    fields(row, inner);
  }

  template <class Row>
  void read_all(const char* key, std::vector<Row>& rows) const {
    for (const Json& item : list(key)) {
      Reader inner(item, fmt::format("{}: item {} of \"{}\"", place_, rows.size() + 1, key));
      fields(rows.emplace_back(), inner);
    }
  }

  void require(bool holds, const char* key, std::string_view expected) const {
    constexpr std::size_t kShown = 40;
    if (holds) return;
    fail("{}: \"{}\" should be {}, but is {}.", place_, key, expected,
         at(key).dump(-1, ' ', true).substr(0, kShown));
  }

 private:
  const Json& list(const char* key) const {
    require(at(key).is_array(), key, "a list");
    return at(key);
  }

  const Json& object_;
  std::string place_;
};

}  // namespace

std::string to_json(const Profile& profile) {
  Json config = Json::object();
  for (const auto& [name, value] : profile.config) config[name] = value;
  Writer file;
  file("format_version", kFormatVersion)("diagnosis", write_diagnosis(diagnose(profile)));
  file("timing", write_timing(profile))("environment", write(profile.machine))("config", config);
  file("ceilings", profile.ceilings ? write(*profile.ceilings) : Json());
  file("ops", write_all(profile.ops))("modules", write_all(profile.by_module()));
  file("stalls", write_all(profile.stalls))("loader", write(profile.loader));
  file("interference", write(profile.interference));
  file("sparse_layers", write_all(profile.sparse_layers));
  file("emptied_layers", profile.emptied_layers)("name", profile.name);
  if (!profile.dropped_kernels.empty()) file("dropped_kernels", write_all(profile.dropped_kernels));
  file("step_samples", write_all(profile.step_samples))("curves", write_all(profile.curves));
  if (!profile.confusion.empty()) file("confusion", write_all(profile.confusion));
  if (!profile.timeline.empty()) file.object["traceEvents"] = write_trace(profile.timeline);
  // A user's name need not be valid UTF-8.
  return file.object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Profile detail::profile_from_json(std::string_view text, const std::string& path) {
  const Json json = BoundedJson<Json>::parse(text, path + ": this is not a profile", "traceEvents");
  if (!json.is_object() || !json.contains("format_version")) {
    fail(
        "{}: this is not a profile: it has no \"format_version\". Write one with --json or "
        "--profile.",
        path);
  }
  Reader file(json, path);
  file.require(json["format_version"] == kFormatVersion, "format_version",
               fmt::format("{}, which this release reads", kFormatVersion));
  Profile profile;
  file.read("timing", profile);
  file.read("environment", profile.machine);
  file.read("loader", profile.loader);
  if (file.has("interference")) file.read("interference", profile.interference);
  if (file.has("name")) file("name", profile.name)("emptied_layers", profile.emptied_layers);
  file.read_all("ops", profile.ops);
  file.read_all("stalls", profile.stalls);
  file.read_all("sparse_layers", profile.sparse_layers);
  if (json.contains("dropped_kernels")) file.read_all("dropped_kernels", profile.dropped_kernels);
  file.read_all("step_samples", profile.step_samples);
  file.read_all("curves", profile.curves);
  if (json.contains("confusion")) file.read_all("confusion", profile.confusion);
  if (!file.at("ceilings").is_null()) {
    Ceilings& ceilings = profile.ceilings.emplace();
    file.read("ceilings", ceilings);
    file.require(std::min({ceilings.flops_per_second, ceilings.memory_bytes_per_second,
                           ceilings.cache_bytes_per_second}) > 0,
                 "ceilings", "rates above 0");
  }
  file.require(file.at("config").is_object(), "config", "an object");
  for (const auto& item : file.at("config").items()) {
    const Json& value = item.value();
    profile.config.emplace_back(item.key(),
                                value.is_string() ? value.get<std::string>() : value.dump());
  }
  return profile;
}

}  // namespace reprise
