// Estimates each run's step time and noise (median of means), and attributes the change to a cause.
#include "doctor/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "reprise/core/detail/printable.h"
#include "reprise/core/detail/statistics.h"

namespace doctor {
namespace {

using reprise::Profile;
using reprise::detail::printable;
using Settings = std::vector<std::pair<std::string, std::string>>;

constexpr const char* kLoaderWait = "loader wait";
constexpr const char* kLaunching = "launching";
constexpr const char* kBetweenSteps = "between steps";
/// Two runs of one program differ by this much, however steady each is within itself.
constexpr double kLeastNoise = 0.03;
constexpr std::size_t kBlocks = 10;
constexpr std::size_t kPartsShown = 6;

using reprise::detail::median;

/// Steps are averaged in blocks, since a loader stalls in bursts and neighbours are not
/// independent. Medians over the blocks then keep one disturbed stretch from deciding.
struct Pace {
  explicit Pace(const Profile& profile) {
    const std::size_t count = profile.step_samples.size();
    const std::size_t blocks = std::min(kBlocks, count);
    std::vector<double> means;
    for (std::size_t block = 0; block < blocks; ++block) {
      const std::size_t begin = block * count / blocks, end = (block + 1) * count / blocks;
      double total = 0;
      for (std::size_t i = begin; i < end; ++i) total += profile.step_samples[i].loop_seconds;
      means.push_back(total / static_cast<double>(end - begin));
    }
    seconds = median(means);
    for (double& mean : means) mean = std::abs(mean - seconds);
    // For normal noise, this turns a median deviation into the standard error of a median.
    constexpr double kErrorPerDeviation = 1.4826 * 1.2533;
    error = kErrorPerDeviation * median(means) / std::sqrt(static_cast<double>(blocks));
  }

  double seconds = 0, error = 0;
};

void add_parts(const Profile& profile, double Part::* side, std::map<std::string, Part>& parts) {
  const auto add = [&](const std::string& name, double seconds, bool is_op) {
    Part& part = parts.try_emplace(name, Part{.name = name, .is_op = is_op}).first->second;
    part.*side += seconds / static_cast<double>(profile.steps);
  };
  double in_kernels = 0;
  for (const reprise::OpProfile& op : profile.ops) {
    add(op.op + (op.backward ? " backward" : " forward"), op.seconds, true);
    in_kernels += op.seconds;
  }
  const double in_steps = profile.step_seconds - profile.loader.wait_in_steps_seconds;
  add(kLoaderWait, profile.loader.wait_seconds, false);
  add(kLaunching, in_steps - in_kernels, false);
  add(kBetweenSteps, profile.loop_seconds - in_steps - profile.loader.wait_seconds, false);
}

Settings environment_of(const Profile& profile) {
  const reprise::Machine& m = profile.machine;
  return {{"device", m.device},
          {"device_name", m.device_name},
          {"instruction_set", m.instruction_set},
          {"usable_cores", std::to_string(m.usable_cores)},
          {"threads", std::to_string(m.threads)},
          {"precision", m.precision},
          {"build_type", m.build_type},
          {"compiler", m.compiler},
          {"version", m.version},
          {"commit", m.commit}};
}

std::vector<Difference> differences(const Settings& before, const Settings& after) {
  std::map<std::string, Difference> all;
  const auto entry = [&](const std::string& name) -> Difference& {
    return all.try_emplace(name, Difference{name, "(none)", "(none)"}).first->second;
  };
  for (const auto& [name, value] : before) entry(name).before = value;
  for (const auto& [name, value] : after) entry(name).after = value;
  std::vector<Difference> found;
  for (const auto& [name, difference] : all) {
    // The paths of the output files are bound to differ.
    if (difference.before != difference.after && name != "json" && name != "profile") {
      found.push_back(difference);
    }
  }
  return found;
}

std::string describe(const std::vector<Difference>& all) {
  std::vector<std::string> clauses;
  clauses.reserve(all.size());
  for (const auto& [name, before, after] : all) {
    clauses.push_back(printable(fmt::format("{} {} -> {}", name, before, after)));
  }
  return all.empty() ? "the same" : fmt::format("{}", fmt::join(clauses, ", "));
}

double batch_seconds(const Profile& profile) {
  return profile.loader.computing_seconds + profile.loader.asleep_seconds;
}

double flops_a_step(const Profile& profile) {
  double flops = 0;
  for (const reprise::OpProfile& op : profile.ops) flops += op.flops;
  return flops / static_cast<double>(profile.steps);
}

std::string loader_cause(const Profile& before, const Profile& after) {
  return fmt::format(
      "the loader: a batch takes {:.3g} ms to make with {} workers, and took {:.3g} "
      "with {}",
      1e3 * batch_seconds(after), after.loader.workers, 1e3 * batch_seconds(before),
      before.loader.workers);
}

/// A machine whose speed drifts slows the loader and the step alike. So the share of the loop that
/// waits can show a change which the noise of the times would hide.
std::string cause_within_noise(const Profile& before, const Profile& after) {
  constexpr double kLeastShift = 0.05;
  const auto share = [](const Profile& run) { return run.loader.wait_seconds / run.loop_seconds; };
  if (std::abs(share(after) - share(before)) < kLeastShift) return "";
  return fmt::format("{}; the loop waits {:.0f} % of the time, and waited {:.0f} %",
                     loader_cause(before, after), 100 * share(after), 100 * share(before));
}

std::string kernel_cause(const Profile& before, const Profile& after, const Comparison& found) {
  constexpr double kSameWork = 0.1;
  const double work = flops_a_step(after) / flops_a_step(before);
  if (std::abs(work - 1) > kSameWork) {
    return fmt::format("the work: a step has {:.2f} times the FLOPs", work);
  }
  std::vector<Difference> hardware = found.environment;
  std::erase_if(hardware, [](const Difference& each) { return each.name == "commit"; });
  if (!hardware.empty()) return "the kernels do the same work, but with " + describe(hardware);
  // On the CPU, busy workers take their cores from the kernels.
  const double making = batch_seconds(after) - batch_seconds(before);
  if (after.machine.device == "cpu" && making / (found.after - found.before) > 0.5) {
    return loader_cause(before, after) + ", on cores that the kernels share";
  }
  const Part& most = *std::ranges::find_if(found.parts, &Part::is_op);
  std::string cause = "the kernels, most of all " + printable(most.name);
  if (!before.ceilings || !after.ceilings) return cause;
  const double speed = after.ceilings->flops_per_second / before.ceilings->flops_per_second;
  if (std::abs(speed - 1) < 0.2) return cause;
  return cause + fmt::format("; the machine itself measured {:.2f} times the GFLOP/s", speed);
}

std::string cause_of(const Profile& before, const Profile& after, const Comparison& found) {
  std::map<std::string, double> groups;  // All ops form one group, with an empty name.
  for (const Part& part : found.parts) {
    groups[part.is_op ? "" : part.name] += (part.after - part.before) / found.change();
  }
  const std::string& largest =
      std::ranges::max_element(groups, {}, [](const auto& group) { return group.second; })->first;
  if (largest.empty()) return kernel_cause(before, after, found);
  if (largest == kLoaderWait) return loader_cause(before, after);
  if (largest == kBetweenSteps) return "the program's own code between steps";
  return fmt::format("launching: {} of {} steps replayed a plan, and before {} of {}",
                     after.replayed_steps, after.steps, before.replayed_steps, before.steps);
}

}  // namespace

bool Comparison::is_beyond_noise() const { return std::abs(change()) > noise; }

Comparison compare(const Profile& before, const Profile& after) {
  const Pace old_pace(before), new_pace(after);
  Comparison found{.before = old_pace.seconds,
                   .after = new_pace.seconds,
                   .noise = std::max(kLeastNoise, 3 * std::hypot(old_pace.error, new_pace.error) /
                                                      old_pace.seconds),
                   .environment = differences(environment_of(before), environment_of(after)),
                   .config = differences(before.config, after.config)};
  std::map<std::string, Part> parts;
  add_parts(before, &Part::before, parts);
  add_parts(after, &Part::after, parts);
  for (const auto& entry : parts) found.parts.push_back(entry.second);
  std::ranges::stable_sort(found.parts, std::greater<>(),
                           [](const Part& part) { return std::abs(part.after - part.before); });
  found.cause =
      found.is_beyond_noise() ? cause_of(before, after, found) : cause_within_noise(before, after);
  return found;
}

std::string to_string(const Comparison& found) {
  const bool is_slower = found.after >= found.before;
  std::string text = fmt::format(
      "{:.3f} -> {:.3f} ms a step: {:.1f} % {}, {} the noise of {:.1f} %\n", 1e3 * found.before,
      1e3 * found.after, 100 * std::abs(found.change()), is_slower ? "slower" : "less time",
      found.is_beyond_noise() ? "beyond" : "within", 100 * found.noise);
  if (!found.cause.empty()) text += fmt::format("cause:         {}\n", found.cause);
  text += fmt::format("environment:   {}\nconfiguration: {}\n", describe(found.environment),
                      describe(found.config));
  text += fmt::format("{:<32} {:>10} {:>10} {:>10}\n", "mean ms a step", "old", "new", "change");
  const auto add_row = [&](const Part& part) {
    text += fmt::format("{:<32} {:>10.3f} {:>10.3f} {:>+10.3f}\n", printable(part.name),
                        1e3 * part.before, 1e3 * part.after, 1e3 * (part.after - part.before));
  };
  Part rest{.name = "all else"};
  for (std::size_t i = 0; i < found.parts.size(); ++i) {
    if (i < kPartsShown) {
      add_row(found.parts[i]);
    } else {
      rest.before += found.parts[i].before;
      rest.after += found.parts[i].after;
    }
  }
  if (found.parts.size() > kPartsShown) add_row(rest);
  return text;
}

}  // namespace doctor
