// The ways to run one shape: on each device, and on a GPU with each of the tuner's candidates.
#include <algorithm>
#include <memory>

#include "kernels/kernels.h"
#include "reprise/kernels/detail/tuner.h"

namespace bench {
namespace {

using namespace reprise;

#ifdef REPRISE_WITH_CUDA
/// A candidate that withdraws leaves the job to another, which must not be timed under its name.
Workload forced(const MakeOn& make, const std::string& candidate) {
  const auto force = std::make_shared<detail::cuda::ForceCandidates>(candidate);
  Workload workload = make(Device::cuda());
  workload.run = [force, run = workload.run] { run(); };
  const Profiler profiler;
  workload.run();
  const auto has_run = [&](const OpProfile& op) { return op.kernel.ends_with("/" + candidate); };
  if (std::ranges::none_of(profiler.profile().ops, has_run)) {
    workload.why_skipped = candidate + " withdraws from this shape or machine";
  }
  return workload;
}

/// Returns the name of the first.
std::string add_candidates(const std::string& name, const MakeOn& make, const std::string& job,
                           const std::string& suffix) {
  const std::string prefix = name + "/";
  std::string first;
  for (const std::string& candidate : detail::cuda::candidate_names(job)) {
    // A candidate that is named for a precision runs in that one alone.
    const std::string_view own = std::string_view(candidate).substr(candidate.size() - 5);
    const bool is_named = own == "_fp32" || own == "_tf32" || own == "_bf16";
    if (is_named && own != (suffix.empty() ? "_fp32" : suffix)) continue;
    const std::string full_name =
        std::string(prefix).append(candidate).append(is_named ? "" : suffix);
    add(full_name, [=] { return forced(make, candidate); }, first);
    if (first.empty()) first = full_name;
  }
  return first;
}
#else
std::string add_candidates(const std::string&, const MakeOn&, const std::string&,
                           const std::string&) {
  return {};
}
#endif

}  // namespace

Workload of_kernels(Device device, std::function<void()> ops) {
  Workload workload = of_ops(device, ops);
  workload.least_seconds = least_seconds_of(device, std::move(ops));
  return workload;
}

void add_on_devices(const std::string& name, const MakeOn& make, const Baselines& baselines,
                    const std::string& job) {
  add(name + "/cpu", [=] { return make(Device::cpu()); }, baselines.cpu);
  if (cuda_device_count() == 0) return;
  const std::string vendor = add_candidates(name, make, job, "");
  add(
      name + "/cuda", [=] { return make(Device::cuda()); },
      baselines.cuda.empty() ? vendor : baselines.cuda);
  if (job != "gemm") return;
  for (const Precision precision : {Precision::tf32, Precision::bf16}) {
    const MakeOn rounded = [=](Device device) {
      set_precision(precision);
      return make(device);
    };
    const std::string suffix = "_" + to_string(precision);
    const std::string first = add_candidates(name, rounded, job, suffix);
    add((name + "/cuda").append(suffix), [=] { return rounded(Device::cuda()); }, first);
  }
}

}  // namespace bench
