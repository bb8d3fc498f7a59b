// Threshold rules that find a run's bottlenecks, each with its evidence and remedy. Amdahl's law
// bounds the gain.
#include "explain/problems.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "profile/collector.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {
namespace {

using MaybeFinding = std::optional<Finding>;

// The shares of the loop from which a cost is a problem.
constexpr double kStarvingShare = 0.1;
constexpr double kLoaderCoresShare = 0.2;
constexpr double kReadShare = 0.1;
constexpr double kLaunchShare = 0.3;
constexpr double kTraceShare = 0.2;
constexpr double kProductShare = 0.25;
constexpr double kHostShare = 0.3;
constexpr double kCommunicationShare = 0.2;
constexpr double kSlowKernelShare = 0.3;
constexpr double kSparseLossShare = 0.01;

/// Fewer misses may be just a few plans being recorded.
constexpr std::int64_t kLeastMisses = 8;
/// The share of a wait below which the cost of the batches is not its cause.
constexpr double kLeastExplainedWait = 0.25;
/// No launch takes the host this long.
constexpr double kLongestLaunch = 50e-6;
/// Below this many FLOPs a product is over before tensor cores could help.
constexpr double kLargeProductFlops = 1e8;
/// The most that any GPU's TF32 rate exceeds its float32 rate.
constexpr double kMostTf32Gain = 8;

bool is_on_cpu(const Machine& machine) { return machine.device == "cpu"; }

MaybeFinding wrong_device(const Machine& machine) {
  if (!is_on_cpu(machine) || !machine.has_gpu) return {};
  return Finding{Cause::wrong_device, "the run is on the CPU, though this machine has a GPU",
                 fmt::format("It uses {}. No GPU is used because {}.", machine.device_name,
                             machine.why_no_gpu),
                 "Unless that is what you want, remove that cause and move the model and the data "
                 "to Device::cuda(), which throws rather than fall back."};
}

MaybeFinding debug_build(const Machine& machine) {
  if (machine.is_optimized) return {};
  return Finding{Cause::debug_build, "the library was built without optimisation",
                 fmt::format("Its build type is {}, so its CPU code is many times slower than it "
                             "can be.",
                             machine.build_type),
                 "Configure with -DCMAKE_BUILD_TYPE=Release or RelWithDebInfo."};
}

MaybeFinding no_simd(const Machine& machine) {
  const bool has_none = machine.instruction_set == to_string(InstructionSet::portable);
  if (machine.instruction_set != machine.best_instruction_set) {
    return Finding{
        Cause::no_simd,
        has_none ? "the kernels use no SIMD" : "the kernels use narrower SIMD than they could",
        fmt::format("REPRISE_ISA or set_instruction_set chose {}, but the processor has {}.",
                    machine.instruction_set, machine.best_instruction_set),
        "Unset REPRISE_ISA, and do not call set_instruction_set."};
  }
  if (!has_none) return {};
  return Finding{Cause::no_simd, "the kernels use no SIMD",
                 fmt::format("{} reports neither AVX2 nor NEON.", machine.device_name),
                 "In a virtual machine, pass the host's processor type through."};
}

MaybeFinding too_many_threads(const Machine& machine) {
  if (!is_on_cpu(machine) || machine.threads <= machine.usable_cores) return {};
  return Finding{
      Cause::too_many_threads, "there are more threads than usable cores",
      fmt::format("Ops run on {} threads, but the affinity mask and the container's quota "
                  "allow {}, so the threads wait for each other.",
                  machine.threads, machine.usable_cores),
      fmt::format("Use {}: leave out --threads, REPRISE_THREADS and set_num_threads.",
                  machine.usable_cores)};
}

Finding dropped_kernel(const DroppedKernel& dropped) {
  const std::string extent = dropped.everywhere ? "every shape"
                                                : fmt::format("{} kind{} of shape", dropped.times,
                                                              dropped.times == 1 ? "" : "s");
  return {Cause::dropped_kernel,
          fmt::format("the GPU kernel {} was dropped for {}", printable(dropped.kernel), extent),
          printable(dropped.reason),
          "Another kernel did its work, so this costs only speed. Update the driver and NVIDIA's "
          "libraries, and report it if it stays. REPRISE_CUDA_STRICT=1 makes it an error."};
}

/// The rules about the loop.
class Rules {
 public:
  Rules(const Profile& profile, const TimeBudget& budget)
      : profile_(profile), budget_(budget), is_on_cpu_(is_on_cpu(profile.machine)) {}

  MaybeFinding sparse_too_dense() const {
    constexpr std::size_t kLayersNamed = 4;
    std::vector<std::pair<double, std::string>> layers;
    double lost = 0;       // By the cost model.
    double most_lost = 0;  // If the dense form ran at the ceiling.
    for (const SparseLayerProfile& layer : profile_.sparse_layers) {
      if (layer.density <= layer.break_even || layer.slowdown <= 1) continue;
      double seconds = 0;
      double flops = 0;
      for (const OpProfile& op : profile_.ops) {
        if (op.module != layer.module || !op.kernel.starts_with("sparse_conv")) continue;
        seconds += op.seconds;
        flops += op.flops;
      }
      const double modelled = seconds / layer.slowdown;
      const double at_ceiling =
          profile_.ceilings ? profile_.ceilings->compute_seconds(flops / layer.density) : 0;
      lost += seconds - modelled;
      most_lost += seconds - std::min(modelled, at_ceiling);
      layers.emplace_back(seconds - modelled,
                          fmt::format("{} is at {:.0f} % density and breaks even at {:.0f} %",
                                      layer.module.empty() ? "A layer" : printable(layer.module),
                                      100 * layer.density, 100 * layer.break_even));
    }
    if (budget_.share(lost) < kSparseLossShare) return {};
    std::ranges::sort(layers, std::greater<>());
    std::vector<std::string> named;
    for (std::size_t i = 0; i < std::min(kLayersNamed, layers.size()); ++i) {
      named.push_back(layers[i].second);
    }
    if (layers.size() > kLayersNamed) {
      named.push_back(fmt::format("{} more are past theirs", layers.size() - kLayersNamed));
    }
    return Finding{Cause::sparse_too_dense, "sparse form is slower than dense at this density",
                   fmt::format("{}.", fmt::join(named, "; ")),
                   "Call nn::to_sparse without `always`, which keeps such layers dense, or prune "
                   "below the break-even.",
                   budget_.speedup_without(most_lost)};
  }

  MaybeFinding starving_loader() const {
    const LoaderProfile& loader = profile_.loader;
    if (loader.batches == 0) return {};
    const int cores = profile_.machine.usable_cores;
    const int step_cores = is_on_cpu_ ? std::min(profile_.machine.threads, cores) : 1;
    const double computing = loader.computing_seconds * static_cast<double>(loader.batches);
    // What the spare cores cannot do is taken from the step's, and then there need be no wait.
    const double taken = loader.workers > 0 && is_on_cpu_
                             ? (computing - (cores - step_cores) * budget_.loop) / step_cores
                             : 0;
    const bool waits = budget_.share(budget_.waiting) >= kStarvingShare;
    if (!waits && budget_.share(taken) < kLoaderCoresShare) return {};
    return Finding{
        Cause::starving_loader,
        waits ? "the loader starves the step" : "the loader takes cores from the step",
        fmt::format("The loop waits for batches {:.0f} % of the time. One takes {:.3g} ms of "
                    "computing and {:.3g} ms asleep, with {} worker{}; a step takes {:.3g} ms.",
                    100 * budget_.share(budget_.waiting), 1e3 * loader.computing_seconds,
                    1e3 * loader.asleep_seconds, loader.workers, loader.workers == 1 ? "" : "s",
                    1e3 * profile_.median_step_seconds),
        loader_remedy(cores, step_cores),
        budget_.speedup_without(std::max(budget_.waiting, taken))};
  }

  MaybeFinding plan_misses() const {
    const Stall misses = total_of(Stall::Kind::plan_miss);
    if (misses.calls < kLeastMisses || 2 * misses.calls < profile_.steps) return {};
    return Finding{
        Cause::plan_misses, "the compiled step keeps missing its plans",
        fmt::format("{} of {} steps ran eagerly. In one, {}.", misses.calls, profile_.steps,
                    printable(misses.what)),
        "Pad batches to a few sizes, choose with where() rather than by a branch, or raise "
        "CompileOptions::max_plans.",
        budget_.speedup_without(budget_.launching)};
  }

  MaybeFinding host_reads() const {
    const Stall reads = total_of(Stall::Kind::host_read);
    const Stall waits = total_of(Stall::Kind::synchronization);
    const auto calls = static_cast<double>(reads.calls + waits.calls);
    // A read leaves a GPU idle for all that the host then does, where it could have run ahead.
    const double lost =
        is_on_cpu_ ? reads.seconds : std::min(budget_.loop - budget_.working, budget_.working);
    if (calls < 0.9 * budget_.steps || budget_.share(lost) < kReadShare) return {};
    return Finding{
        Cause::host_reads, "the host waits for a result in every step",
        fmt::format("{} is called in every step ({:.3g} such calls a step in all), and {} {:.0f} % "
                    "of the time.",
                    printable((reads.calls >= waits.calls ? reads : waits).what),
                    calls / budget_.steps, is_on_cpu_ ? "reads take" : "the GPU idles",
                    100 * budget_.share(is_on_cpu_ ? lost : budget_.loop - budget_.working)),
        is_on_cpu_ ? "Add the values up on the device with assign, and read them once an epoch."
                   : "Read each value a step late, through Readback, or add them up on the device "
                     "with assign.",
        budget_.speedup_without(lost)};
  }

  MaybeFinding launch_bound() const {
    if (budget_.share(budget_.launching) < kLaunchShare || has_host_code_in_steps()) return {};
    const bool is_compiled = 2 * profile_.replayed_steps >= profile_.steps;
    std::string remedy = is_compiled ? "The step is already compiled. Train a larger batch or "
                                       "model in about the same time."
                                     : "Compile the step, which replays its launches as one.";
    if (const double tracing = std::min(profile_.trace_seconds, budget_.launching);
        is_compiled && budget_.share(tracing) >= kTraceShare) {
      remedy += fmt::format(
          " Tracing its C++ takes {:.0f} % of the loop and has found no change so far, so "
          "{{.assume_static = true}} could make it up to {:.1f} times faster. The risk: that skips "
          "the C++, so a branch, counter, number or tensor variable that changes later is ignored, "
          "with no error.",
          100 * budget_.share(tracing), budget_.speedup_without(tracing));
    }
    if (!is_compiled && is_on_cpu_) {
      remedy +=
          " On the CPU its trace costs about as much: the profile of the compiled step says "
          "whether to skip that.";
    }
    if (!is_on_cpu_) remedy += " TF32 will not help, and the CPU may be faster.";
    return Finding{
        Cause::launch_bound, "launch-bound: the model is too small for its device",
        fmt::format("A step makes {:.0f} launches, which work for {:.3g} us each and take "
                    "{:.3g} us more to launch: {:.0f} % of the loop.",
                    budget_.launches / budget_.steps, 1e6 * budget_.working / budget_.launches,
                    1e6 * budget_.launching / budget_.launches,
                    100 * budget_.share(budget_.launching)),
        remedy, budget_.speedup_without(budget_.launching)};
  }

  MaybeFinding float32_products() const {
    if (!profile_.machine.has_tf32 || profile_.machine.precision != "fp32") return {};
    const double seconds =
        std::min(budget_.working, seconds_in([](const OpProfile& op) {
                   return is_dense_product(op) &&
                          op.flops >= kLargeProductFlops * static_cast<double>(op.calls);
                 }));
    if (budget_.share(seconds) < kProductShare) return {};
    return Finding{Cause::float32_products, "large products run in float32 on a GPU that has TF32",
                   fmt::format("They take {:.0f} % of the step on {}.",
                               100 * std::min(1.0, seconds / profile_.step_seconds),
                               profile_.machine.device_name),
                   "Call set_precision(Precision::tf32), or pass --precision tf32, if ten bits of "
                   "mantissa will do.",
                   budget_.speedup_without(seconds * (1 - 1 / kMostTf32Gain))};
  }

  MaybeFinding host_code() const {
    const double seconds = budget_.between + (has_host_code_in_steps() ? budget_.launching : 0);
    if (budget_.share(seconds) < kHostShare) return {};
    const Stall copies = total_of(Stall::Kind::copy);
    const bool is_copying = 2 * copies.seconds > seconds;
    std::string evidence =
        fmt::format("{:.3g} ms a step, {:.0f} % of the loop, is in no kernel and no loader.",
                    budget_.milliseconds_a_step(seconds), 100 * budget_.share(seconds));
    if (is_copying) evidence += fmt::format(" Most is copies, such as {}.", printable(copies.what));
    return Finding{Cause::host_code, "the loop's own code holds up the kernels", evidence,
                   is_copying ? "Give the Loader a device, so that its copies overlap the step."
                              : "Move the work on data into a Loader's dataset, and put evaluation "
                                "and logging under Profiler::Pause.",
                   budget_.speedup_without(seconds)};
  }

  MaybeFinding slow_kernel() const {
    constexpr double kLeastCallSeconds = 20e-6;  // A shorter call is mostly its start and its end.
    constexpr double kFarBelow = 0.2;
    if (!profile_.ceilings) return {};
    const OpProfile* worst = nullptr;
    double seconds = 0, lost = 0, most_lost = 0, worst_share = 0;
    for (const OpProfile& op : profile_.ops) {
      // A pruned layer cannot reach the dense ceiling. `sparse_too_dense` judges it instead.
      if (op.kernel.starts_with("sparse_conv")) continue;
      if (is_collective(op) || op.timed_calls < 2 || op.longest_seconds == 0) continue;
      // Without its longest call, so that one stall does not make a kernel slow.
      const auto calls = static_cast<double>(op.calls), timed = static_cast<double>(op.timed_calls);
      const double usual = (op.seconds / calls * timed - op.longest_seconds) / (timed - 1) * calls;
      const double least =
          Roof(op, *profile_.ceilings).seconds + calls * profile_.ceilings->launch_seconds;
      if (usual < kLeastCallSeconds * calls || least >= kFarBelow * usual) continue;
      // Small operands are held to the cache's ceiling, but a large model's weights push them out.
      if (op.bytes >= 0.5 * usual * profile_.ceilings->memory_bytes_per_second) continue;
      seconds += usual;
      lost += usual - least;
      if (usual - least <= most_lost) continue;
      worst = &op;
      most_lost = usual - least;
      worst_share = least / usual;
    }
    if (worst == nullptr || budget_.share(seconds) < kSlowKernelShare) return {};
    const auto optional = [](const char* word, const std::string& text) {
      return text.empty() ? text : word + printable(text);
    };
    return Finding{
        Cause::slow_kernel, fmt::format("{} runs far below the machine's ceiling", name_of(*worst)),
        fmt::format("Its kernel {}{} reaches {:.2g} % of it{}. Kernels below a fifth of theirs "
                    "take {:.0f} % of the loop.",
                    printable(worst->kernel), optional(" in ", worst->module), 100 * worst_share,
                    optional(", on ", worst->shapes), 100 * budget_.share(seconds)),
        "Try a larger batch, sizes that are multiples of 16, or contiguous operands. If it stays "
        "slow, report it with these shapes.",
        budget_.speedup_without(std::min(lost, budget_.working))};
  }

  MaybeFinding communication() const {
    const double seconds = std::min(budget_.working, seconds_in(is_collective));
    if (budget_.share(seconds) < kCommunicationShare) return {};
    const double waiting =
        std::min(seconds, seconds_in([](const OpProfile& op) { return op.op == kWaitForRanks; }));
    double bytes = 0;
    for (const OpProfile& op : profile_.ops) bytes += is_collective(op) ? op.bytes : 0;
    const bool mostly_waits = 2 * waiting > seconds;
    return Finding{
        Cause::communication,
        mostly_waits ? "this rank waits for slower ones" : "sending gradients holds up the step",
        fmt::format("Waiting for the other ranks takes {:.0f} % of the loop, and exchanging "
                    "{:.3g} MB a step with them {:.0f} %.",
                    100 * budget_.share(waiting), 1e-6 * bytes / budget_.steps,
                    100 * budget_.share(seconds - waiting)),
        mostly_waits ? "Give every rank cores of its own and batches of about the same cost, as "
                       "LoaderOptions::lengths does."
                     : "Give each rank a larger batch, add up several batches' gradients before "
                       "averaging them, or prune the model.",
        budget_.speedup_without(mostly_waits ? waiting : seconds - waiting)};
  }

 private:
  template <class Predicate>
  double seconds_in(const Predicate& counts) const {
    double seconds = 0;
    for (const OpProfile& op : profile_.ops) seconds += counts(op) ? op.seconds : 0;
    return seconds;
  }

  /// The sum of all stalls of a kind, named for the most frequent of them.
  Stall total_of(Stall::Kind kind) const {
    Stall total;
    std::int64_t most = 0;
    for (const Stall& stall : profile_.stalls) {
      if (stall.kind != kind) continue;
      total.calls += stall.calls;
      total.seconds += stall.seconds;
      if (stall.calls <= most || stall.what == kOtherStalls) continue;
      most = stall.calls;
      total.what = stall.what;
    }
    return total;
  }

  bool has_host_code_in_steps() const {
    return budget_.launching > kLongestLaunch * budget_.launches;
  }

  std::string loader_remedy(int cores, int step_cores) const {
    const LoaderProfile& loader = profile_.loader;
    const double making = loader.computing_seconds + loader.asleep_seconds;
    // With no workers the loop waits only while it makes a batch, unless it loses its core.
    const double explained = making * static_cast<double>(loader.batches);
    if (loader.workers == 0 && explained < kLeastExplainedWait * budget_.waiting) {
      return fmt::format(
          "Making the batches explains only {:.0f} % of that wait. Other programs may have had "
          "the core meanwhile: measure again on an idle machine.",
          100 * explained / budget_.waiting);
    }
    const double step = (budget_.loop - budget_.waiting) / static_cast<double>(loader.batches);
    const double needed = std::max(std::ceil(making / step), loader.workers + 1.0);
    if (loader.asleep_seconds > loader.computing_seconds) {
      return fmt::format(
          "More workers would help, since they mostly sleep: use {:.0f}, or leave "
          "the count to the loader.",
          needed);
    }
    if (const int spare = cores - step_cores; spare > loader.workers) {
      return fmt::format(
          "More workers would help, since {} core{} idle: use {:.0f}, or leave the "
          "count to the loader.",
          spare - loader.workers, spare - loader.workers == 1 ? " is" : "s are",
          std::min<double>(needed, spare));
    }
    return fmt::format(
        "More workers would gain little: no core of the {} is spare. Make samples "
        "cheaper, or keep them with data::Cached.",
        cores);
  }

  const Profile& profile_;
  const TimeBudget& budget_;
  bool is_on_cpu_;
};

std::vector<Finding> those_found(std::initializer_list<MaybeFinding> candidates) {
  std::vector<Finding> findings;
  for (const MaybeFinding& finding : candidates) {
    if (finding) findings.push_back(*finding);
  }
  return findings;
}

}  // namespace

std::vector<Finding> setup_problems(const Profile& profile) {
  const Machine& machine = profile.machine;
  std::vector<Finding> findings = those_found(
      {wrong_device(machine), debug_build(machine), no_simd(machine), too_many_threads(machine)});
  std::ranges::transform(profile.dropped_kernels, std::back_inserter(findings), dropped_kernel);
  return findings;
}

std::vector<Finding> loop_problems(const Profile& profile, const TimeBudget& budget) {
  const Rules rules(profile, budget);
  // Misses make a step launch-bound, and reads are host code: only the cause is reported.
  const MaybeFinding misses = rules.plan_misses();
  const MaybeFinding reads = rules.host_reads();
  const bool reads_are_the_host_code = reads && is_on_cpu(profile.machine);
  // A fault of the set-up or of the machine slows every kernel.
  const bool kernels_are_excused =
      !setup_problems(profile).empty() || !interference_problems(profile.interference).empty();
  std::vector<Finding> findings = those_found(
      {rules.sparse_too_dense(), kernels_are_excused ? std::nullopt : rules.slow_kernel(),
       rules.starving_loader(), rules.communication(), misses ? misses : rules.launch_bound(),
       reads, rules.float32_products(),
       reads_are_the_host_code ? std::nullopt : rules.host_code()});
  std::ranges::stable_sort(findings, std::greater<>(), &Finding::max_speedup);
  return findings;
}

}  // namespace reprise::detail
