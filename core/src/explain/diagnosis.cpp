// Roofline analysis of a profile (compute-bound or memory-bound), and the diagnosis as text.
#include "reprise/core/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include "explain/problems.h"
#include "profile/modules.h"

namespace reprise {
namespace {

using detail::Roof;
using detail::TimeBudget;

/// Fewer steps say more about the machine's mood than about the step.
constexpr std::int64_t kLeastSteps = 5;
/// The share of a ceiling from which it is what bounds the kernels.
constexpr double kBoundShare = 0.5;

/// The ops that one of the two ceilings limits.
struct Side {
  double seconds = 0, least_seconds = 0, flops = 0, bytes = 0;
};

Finding bound_of(const Profile& profile, const Ceilings& ceilings, const TimeBudget& budget) {
  Side compute;
  Side memory;
  for (const OpProfile& op : profile.ops) {
    if (detail::is_collective(op)) continue;
    const Roof roof(op, ceilings);
    Side& side = roof.is_compute ? compute : memory;
    side.seconds += op.seconds;
    // Winograd's convolutions do fewer FLOPs than are counted, and so can beat the roof.
    side.least_seconds += std::min(roof.seconds, op.seconds);
    side.flops += op.flops;
    side.bytes += op.bytes;
  }
  const std::vector<OpProfile> ops = profile.by_op();
  const auto slack = [&](const OpProfile& op) {
    return detail::is_collective(op) ? 0 : op.seconds - Roof(op, ceilings).seconds;
  };
  const OpProfile& furthest = *std::ranges::max_element(ops, {}, slack);

  const bool is_compute = compute.seconds > memory.seconds;
  const Side& side = is_compute ? compute : memory;
  const double total = compute.seconds + memory.seconds;
  const double efficiency = (compute.least_seconds + memory.least_seconds) / total;
  const std::string rate =
      is_compute
          ? fmt::format("{:.0f} GFLOP/s of a measured {:.0f}", 1e-9 * side.flops / side.seconds,
                        1e-9 / ceilings.compute_seconds(1))
          : fmt::format("{:.0f} GB/s of a measured {:.0f} from memory and {:.0f} from cache",
                        1e-9 * side.bytes / side.seconds, 1e-9 * ceilings.memory_bytes_per_second,
                        1e-9 * ceilings.cache_bytes_per_second);
  const std::string share = fmt::format("at {:.0f} % of this machine's ceiling", 100 * efficiency);
  Finding bound{
      is_compute ? Cause::compute_bound : Cause::memory_bound,
      fmt::format("{}-bound, {}", is_compute ? "compute" : "memory", share),
      fmt::format("Ops that are mostly {} take {:.0f} % of the kernels' time, at {}.",
                  is_compute ? "arithmetic" : "traffic", 100 * side.seconds / total, rate),
      fmt::format("Only less work, a faster device or better kernels would help. The most time "
                  "above its ceiling is in {}: {:.3g} ms a step.",
                  detail::name_of(furthest),
                  budget.milliseconds_a_step(std::max(0.0, slack(furthest)))),
      budget.speedup_without(budget.working * (1 - efficiency))};
  if (efficiency >= kBoundShare) return bound;

  bound.cause = Cause::below_ceiling;
  bound.verdict = fmt::format("bound by neither arithmetic nor memory, at {:.0f} % of the ceiling",
                              100 * efficiency);
  bound.remedy = fmt::format(
      "The most time is lost in {}, at {:.0f} % of its ceiling and {:.3g} us a call. Calls of a "
      "few us gain from larger tensors; longer ones need a better kernel or less scattered data.",
      detail::name_of(furthest), 100 * (1 - slack(furthest) / furthest.seconds),
      1e6 * furthest.seconds / static_cast<double>(furthest.calls));
  return bound;
}

/// A larger batch only spreads what is paid once a step over more samples.
std::string judge_larger_batch(const Profile& profile, const Ceilings& ceilings,
                               const TimeBudget& budget, const Finding& bound) {
  constexpr double kWorthwhileShare = 0.2;
  constexpr double kSkinnyTraffic = 0.25;
  double on_weights = 0;
  for (const OpProfile& op : profile.ops) {
    const bool sends_gradients = detail::is_collective(op) && op.op != detail::kWaitForRanks;
    if (op.module == detail::kOptimizerModule || sends_gradients) on_weights += op.seconds;
    const bool is_product = detail::is_dense_product(op) || op.kernel.starts_with("sparse_conv");
    if (!is_product || op.calls == 0) continue;
    // A skinny product does little with each weight that it loads. More rows would lift it to its
    // arithmetic.
    const auto calls = static_cast<double>(op.calls);
    const double computing = ceilings.compute_seconds(op.flops);
    if (calls * ceilings.memory_seconds(op.bytes / calls) > kSkinnyTraffic * computing) {
      on_weights += std::max(0.0, op.seconds - computing);
    }
  }
  on_weights = std::min(on_weights, budget.working);
  const double fixed = budget.launching + on_weights;
  const std::string paid_once = fmt::format(
      "{:.0f} % of the loop is paid once a step (launches, and passes over the weights)",
      100 * budget.share(fixed));
  if (budget.share(fixed) >= kWorthwhileShare) {
    return fmt::format("would train up to {:.2g} times the samples a second: {}.",
                       budget.speedup_without(fixed), paid_once);
  }
  const double kernels = budget.working - on_weights;
  const char* limit = bound.cause == Cause::compute_bound ? "arithmetic" : "memory traffic";
  if (bound.cause == Cause::below_ceiling) limit = "its kernels";
  if (budget.between > kernels) limit = "its own host code";
  if (2 * budget.waiting > std::max(kernels, budget.between)) limit = "the loader";
  return fmt::format(
      "would gain little: only {}. It is bound by {}, whose work grows with the batch.", paid_once,
      limit);
}

/// It is no problem of the run's, since it trades precision for speed.
std::string judge_bf16(const Profile& profile, const Ceilings& ceilings, const TimeBudget& budget) {
  constexpr double kDominantShare = 0.5;
  // Tensor cores and AVX512-BF16 both have twice the rate of the next precision.
  constexpr double kRateGain = 2;
  const Machine& machine = profile.machine;
  const bool lacks_tf32 = machine.has_tf32 && machine.precision == "fp32";  // A problem says so.
  if (!machine.has_bf16 || machine.precision == "bf16" || lacks_tf32) return "";
  double products = 0;
  double arithmetic = 0;
  for (const OpProfile& op : profile.ops) {
    if (!detail::is_dense_product(op) || op.kernel.ends_with("bf16")) continue;
    products += op.seconds;
    // Winograd's method has taken the gain already.
    if (op.kernel.find("winograd") != std::string::npos) continue;
    arithmetic += std::min(op.seconds, ceilings.compute_seconds(op.flops));
  }
  const double saved = std::min(arithmetic, budget.working) * (1 - 1 / kRateGain);
  constexpr double kWorthwhileGain = 1.1;
  if (budget.share(products) < kDominantShare || budget.speedup_without(saved) < kWorthwhileGain)
    return "";
  return fmt::format(
      "would be up to {:.2g} times as fast, since products take {:.0f} % of the loop. Try "
      "--precision bf16, or set_precision.",
      budget.speedup_without(saved), 100 * std::min(1.0, budget.share(products)));
}

/// The text under a label, in lines that a terminal need not break.
std::string paragraph(std::string_view label, std::string_view text) {
  constexpr std::size_t kIndent = 14;
  constexpr std::size_t kWidth = 80 - kIndent;
  std::string lines;
  for (; !text.empty(); label = "") {
    std::size_t end = text.size() <= kWidth ? text.size() : text.rfind(' ', kWidth);
    if (end < text.size() && text.substr(end).starts_with(" %")) end = text.rfind(' ', end - 1);
    end = std::min(end, text.size());
    lines += fmt::format("{:<{}}{}\n", label, kIndent, text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string describe(std::string_view label, const Finding& finding) {
  std::string text = paragraph(label, finding.verdict) + paragraph("  evidence", finding.evidence) +
                     paragraph("  remedy", finding.remedy);
  if (!finding.max_speedup) return text;
  return text +
         paragraph("  gain", fmt::format("at most {:.3g} times as fast", *finding.max_speedup));
}

const char* label_of(const Finding& bound) {
  if (bound.cause == Cause::unmeasured) return "Unknown";
  return bound.cause == Cause::below_ceiling ? "Below peak" : "Healthy";
}

}  // namespace

Diagnosis diagnose(const Profile& profile) {
  Diagnosis diagnosis{.problems = detail::learning_problems(profile)};
  const auto found = std::back_inserter(diagnosis.problems);
  std::ranges::move(detail::setup_problems(profile), found);
  std::ranges::move(detail::interference_problems(profile.interference), found);
  const auto has_computed = [](const OpProfile& op) {
    return op.seconds > 0 && !detail::is_collective(op);
  };
  const bool has_times = profile.loop_seconds > 0 && std::ranges::any_of(profile.ops, has_computed);
  if (profile.steps < kLeastSteps || !has_times) {
    diagnosis.bound = {
        Cause::unmeasured, "too few steps ran to tell where the time goes",
        fmt::format("{} ran after warm-up, and it takes {} that launch kernels.", profile.steps,
                    kLeastSteps),
        "Run more. A compiled call counts as a step; mark an eager one with Profiler::Step."};
    return diagnosis;
  }
  const TimeBudget budget(profile);
  std::ranges::move(detail::loop_problems(profile, budget), found);
  if (!profile.ceilings) {
    diagnosis.bound = {Cause::unmeasured, "what bounds the kernels is not known",
                       "The profile has no ceilings.",
                       "Use Profiler::diagnose, or set them with measure_ceilings."};
    return diagnosis;
  }
  diagnosis.bound = bound_of(profile, *profile.ceilings, budget);
  diagnosis.larger_batch = judge_larger_batch(profile, *profile.ceilings, budget, diagnosis.bound);
  diagnosis.in_bf16 = judge_bf16(profile, *profile.ceilings, budget);
  return diagnosis;
}

std::string to_string(Cause cause) {
  switch (cause) {
    case Cause::wrong_device: return "wrong_device";
    case Cause::debug_build: return "debug_build";
    case Cause::no_simd: return "no_simd";
    case Cause::too_many_threads: return "too_many_threads";
    case Cause::sparse_too_dense: return "sparse_too_dense";
    case Cause::starving_loader: return "starving_loader";
    case Cause::plan_misses: return "plan_misses";
    case Cause::host_reads: return "host_reads";
    case Cause::launch_bound: return "launch_bound";
    case Cause::float32_products: return "float32_products";
    case Cause::host_code: return "host_code";
    case Cause::communication: return "communication";
    case Cause::dropped_kernel: return "dropped_kernel";
    case Cause::other_processes: return "other_processes";
    case Cause::stolen_time: return "stolen_time";
    case Cause::throttled: return "throttled";
    case Cause::swapping: return "swapping";
    case Cause::shared_gpu: return "shared_gpu";
    case Cause::gpu_throttled: return "gpu_throttled";
    case Cause::slow_kernel: return "slow_kernel";
    case Cause::huge_loss: return "huge_loss";
    case Cause::emptied_layer: return "emptied_layer";
    case Cause::compute_bound: return "compute_bound";
    case Cause::memory_bound: return "memory_bound";
    case Cause::below_ceiling: return "below_ceiling";
    case Cause::unmeasured: break;
  }
  return "unmeasured";
}

std::string Diagnosis::brief() const {
  if (problems.empty())
    return paragraph(label_of(bound), bound.verdict) + paragraph("In bf16", in_bf16);
  std::string text = describe("Problem", problems[0]);
  for (std::size_t i = 1; i < problems.size(); ++i)
    text += paragraph("Problem", problems[i].verdict);
  return text;
}

std::string to_string(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& problem : diagnosis.problems) text += describe("Problem", problem);
  if (diagnosis.bound.cause == Cause::unmeasured)
    return text + describe(label_of(diagnosis.bound), diagnosis.bound);
  // While there is a problem to fix, the kernels get one line.
  text += diagnosis.problems.empty() ? describe(label_of(diagnosis.bound), diagnosis.bound)
                                     : paragraph("Kernels", diagnosis.bound.verdict);
  return text + paragraph("Larger batch", diagnosis.larger_batch) +
         paragraph("In bf16", diagnosis.in_bf16);
}

std::ostream& operator<<(std::ostream& out, const Diagnosis& diagnosis) {
  return out << to_string(diagnosis);
}

}  // namespace reprise
