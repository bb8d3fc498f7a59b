// A profile added up by op and by module, and laid out as a table for the terminal.
#include <fmt/format.h>

#include <map>
#include <ostream>
#include <span>
#include <tuple>

#include "profile/time_budget.h"
#include "reprise/core/detail/printable.h"
#include "reprise/core/detail/statistics.h"
#include "reprise/core/profile.h"

namespace reprise {
namespace {

using detail::printable;

constexpr std::size_t kStallsShown = 3;

double seconds_of(const ModuleProfile& row) { return row.forward_seconds + row.backward_seconds; }

/// Lays out rows whose times are shown for one step, and as a share of all kernels'.
class Table {
 public:
  Table(const Profile& profile, int max_rows)
      : profile_(profile),
        max_rows_(std::max(max_rows, 0)),
        steps_(static_cast<double>(std::max<std::int64_t>(profile.steps, 1))) {
    for (const OpProfile& op : profile.ops) total_ += op.seconds;
  }

  std::string steps() const {
    std::string text;
    if (profile_.warmup_steps > 0) {
      text += fmt::format("warm-up: {} steps, {:.3f} ms in all\n", profile_.warmup_steps,
                          1e3 * profile_.warmup_seconds);
    }
    if (profile_.steps == 0) return text;
    const detail::TimeBudget budget(profile_);
    return text +
           fmt::format(
               "steady:  {} steps ({} replayed), median {:.3f} ms; peak tensor memory {:.1f} MB\n"
               "loop:    kernels {:.0f} %, launching {:.0f} %, loader wait {:.0f} %, between steps "
               "{:.0f} %\n",
               profile_.steps, profile_.replayed_steps, 1e3 * profile_.median_step_seconds,
               1e-6 * static_cast<double>(profile_.peak_memory_bytes),
               100 * budget.share(budget.working), 100 * budget.share(budget.launching),
               100 * budget.share(budget.waiting), 100 * budget.share(budget.between));
  }

  std::string ops() const {
    if (total_ == 0) return "no op was timed after warm-up\n";
    std::vector<OpProfile> ops = profile_.by_op();
    std::erase_if(ops, [](const OpProfile& op) { return op.seconds == 0; });
    std::string text = fmt::format("{:<26} {:<29} {:>6} {:>10} {:>6} {:>8} {:>6}\n", "op", "kernel",
                                   "calls", unit(), "share", "GFLOP/s", "GB/s");
    for (const OpProfile& op : std::span(ops).first(std::min(max_rows_, ops.size()))) {
      text += fmt::format("{:<26} {:<29} {:>6.3g} {}\n", detail::name_of(op), printable(op.kernel),
                          static_cast<double>(op.calls) / steps_,
                          rates(op.seconds, op.flops, op.bytes));
    }
    return text + rest(ops, &OpProfile::seconds);
  }

  std::string modules() const {
    std::vector<ModuleProfile> modules = profile_.by_module();
    std::erase_if(modules, [](const ModuleProfile& row) { return seconds_of(row) == 0; });
    if (modules.empty() || (modules.size() == 1 && modules[0].module.empty())) return {};
    std::string text = fmt::format("{:<41} {:>10} {:>10} {:>10} {:>6} {:>8} {:>6}\n", "module",
                                   "forward", "backward", unit(), "share", "GFLOP/s", "GB/s");
    for (const ModuleProfile& row : std::span(modules).first(std::min(max_rows_, modules.size()))) {
      text += fmt::format("{:<41} {:>10.1f} {:>10.1f} {}\n",
                          row.module.empty() ? "(ops without parameters)" : printable(row.module),
                          1e6 * row.forward_seconds / steps_, 1e6 * row.backward_seconds / steps_,
                          rates(seconds_of(row), row.flops, row.bytes));
    }
    return text + rest(modules, seconds_of);
  }

  std::string stalls() const {
    std::string text;
    const std::span stalls(profile_.stalls);
    for (const Stall& stall : stalls.first(std::min(kStallsShown, stalls.size()))) {
      text += fmt::format("{}: {}, {:.3f} ms in all: {}\n", to_string(stall.kind), stall.calls,
                          1e3 * stall.seconds, printable(stall.what));
    }
    if (stalls.size() <= kStallsShown) return text;
    return text + fmt::format("{} more kinds of stall\n", stalls.size() - kStallsShown);
  }

 private:
  const char* unit() const { return profile_.steps > 0 ? "us/step" : "us"; }

  std::string time(double seconds) const {
    return fmt::format("{:>10.1f} {:>5.1f}%", 1e6 * seconds / steps_, 100 * seconds / total_);
  }

  std::string rates(double seconds, double flops, double bytes) const {
    return fmt::format("{} {:>8.1f} {:>6.1f}", time(seconds), 1e-9 * flops / seconds,
                       1e-9 * bytes / seconds);
  }

  template <class Row, class Seconds>
  std::string rest(const std::vector<Row>& rows, Seconds seconds_in) const {
    if (rows.size() <= max_rows_) return {};
    double seconds = 0;
    for (const Row& row : std::span(rows).subspan(max_rows_))
      seconds += std::invoke(seconds_in, row);
    return fmt::format("{:<63} {}\n", fmt::format("{} more", rows.size() - max_rows_),
                       time(seconds));
  }

  const Profile& profile_;
  std::size_t max_rows_;
  double steps_;
  double total_ = 0;
};

}  // namespace

std::vector<OpProfile> Profile::by_op() const {
  std::map<std::tuple<std::string, bool, std::string>, OpProfile> rows;
  for (const OpProfile& op : ops) {
    const OpProfile empty{.op = op.op, .backward = op.backward, .kernel = op.kernel};
    OpProfile& row = rows.try_emplace({op.op, op.backward, op.kernel}, empty).first->second;
    row.calls += op.calls;
    row.timed_calls += op.timed_calls;
    row.seconds += op.seconds;
    row.flops += op.flops;
    row.bytes += op.bytes;
    row.repeated_bytes += op.repeated_bytes;
    row.longest_seconds = std::max(row.longest_seconds, op.longest_seconds);
    if (row.shapes.empty()) row.shapes = op.shapes;
    row.warmup_calls += op.warmup_calls;
    row.warmup_seconds += op.warmup_seconds;
  }
  return detail::costliest_first(rows, &OpProfile::seconds);
}

std::vector<ModuleProfile> Profile::by_module() const {
  std::map<std::string, ModuleProfile> rows;
  for (const OpProfile& op : ops) {
    ModuleProfile& row = rows[op.module];
    row.module = op.module;
    row.calls += op.calls;
    (op.backward ? row.backward_seconds : row.forward_seconds) += op.seconds;
    row.flops += op.flops;
    row.bytes += op.bytes;
  }
  return detail::costliest_first(rows, seconds_of);
}

std::string Profile::table(int max_rows) const {
  const Table table(*this, max_rows);
  std::string text = table.steps() + table.ops() + table.modules() + table.stalls();
  for (const DroppedKernel& dropped : dropped_kernels) {
    text += fmt::format("dropped: {}: {}\n", detail::printable(dropped.kernel),
                        detail::printable(dropped.reason));
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  return out << profile.table();
}

}  // namespace reprise
