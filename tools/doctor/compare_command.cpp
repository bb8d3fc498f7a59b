// `reprise-doctor compare`: loads two runs' profiles and reports a performance regression.
#include <fmt/format.h>

#include <algorithm>

#include "common/command_line.h"
#include "doctor/comparison.h"
#include "doctor/doctor.h"
#include "reprise/kernels/error.h"

namespace doctor {
namespace {

reprise::Profile load_run(const std::string& path) {
  reprise::Profile profile = reprise::load_profile(path);
  const auto timed = std::ranges::count_if(
      profile.step_samples, [](const reprise::StepSample& step) { return step.loop_seconds > 0; });
  const std::int64_t steps = std::min<std::int64_t>(profile.steps, timed);
  if (steps < std::int64_t{kLeastSteps} || timed < std::ssize(profile.step_samples)) {
    throw reprise::Error(fmt::format(
        "{}: it has times for {} steps after warm-up, and a comparison needs at least {}, all "
        "timed. Run longer.",
        path, steps, kLeastSteps));
  }
  return profile;
}

}  // namespace

int run_compare(int argc, const char* const* argv) {
  examples::CommandLine command_line(
      "reprise-doctor compare",
      "Tells how much slower a run is than another, and why. It takes --json or --profile files.");
  std::string old_path, new_path;
  double limit = 0;
  command_line.add_operand("OLD", old_path, "The run to compare with");
  command_line.add_operand("NEW", new_path, "The run in question");
  command_line.add("--fail-above", limit, 0, 1e6,
                   "Exit with status 1 if a step is more than this percentage slower");
  return command_line.run(argc, argv, [&] {
    const reprise::Profile before = load_run(old_path);
    const Comparison comparison = compare(before, load_run(new_path));
    fmt::print("{}", to_string(comparison));
    if (command_line.has("--fail-above") && 100 * comparison.change() > limit) {
      throw reprise::Error(fmt::format("{} is {:.1f} % slower than {}, and --fail-above is {}.",
                                       new_path, 100 * comparison.change(), old_path, limit));
    }
  });
}

}  // namespace doctor
