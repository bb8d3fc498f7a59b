#include "common/training_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <sstream>
#include <variant>
#include <vector>

#include "reprise/core/profiler.h"

namespace examples {
namespace {

namespace fs = std::filesystem;
using reprise::Error;

/// A line for each flag.
std::string as_text(const Settings& config) {
  std::string text;
  for (const auto& [name, value] : config) {
    const auto spell = [](const auto& held) { return fmt::format("{}", held); };
    text += fmt::format("{} {}\n", name, std::visit(spell, value));
  }
  return text;
}

/// Flags that define the model or the pruning, which the steps so far have already followed.
constexpr std::string_view kSettled[] = {"activation", "adaptive",        "case",      "conv",
                                         "density",    "feature_columns", "gradual",   "heads",
                                         "normalize",  "phase_epochs",    "scope",     "seq_length",
                                         "softmax",    "undirected",      "zero_state"};

/// Any other may be meant, as more epochs or a lower rate are, and so is no error.
void report_changes(const std::string& before, const std::string& now, const fs::path& file) {
  std::istringstream lines(before);
  for (std::string line; std::getline(lines, line);) {
    const std::string name = line.substr(0, line.find(' ') + 1);
    const std::size_t at = ("\n" + now).find("\n" + name);
    if (at == std::string::npos) continue;
    const std::string current = now.substr(at, now.find('\n', at) - at);
    if (current == line) continue;
    if (std::ranges::count(kSettled, name.substr(0, name.size() - 1)) > 0) {
      throw Error(
          fmt::format("{} is of a run with {}, and this one has {}. Give that flag as before, or "
                      "--resume another folder.",
                      file.string(), line, current));
    }
    fmt::print("  {}was \"{}\", and is now \"{}\"\n", name, line.substr(name.size()),
               current.substr(name.size()));
  }
}

}  // namespace

TrainingRun::TrainingRun(const RunOptions& options, const Report& report)
    : options_(options),
      report_(report),
      file_(options.checkpoint()),
      config_(as_text(report.config)),
      nan_check_(options.check_nan) {
  checkpoint_.add("progress", progress_).add("config", config_);
}

void TrainingRun::begin(SaveWeights save_weights) {
  save_weights_ = std::move(save_weights);
  const bool resumes = !file_.empty() && resume();
  // Before a new checkpoint, with which a second try would take another run's log for its own.
  if (!options_.log.empty()) {
    log_.emplace(options_.log,
                 reprise::nn::MetricLogOptions{resumes ? std::optional(steps()) : std::nullopt});
  }
  if (!file_.empty() && !resumes && options_.leads()) {
    checkpoint_.save(file_);  // So that a folder that cannot take it fails now.
    fmt::print("checkpoint: a new one in {}\n", file_.string());
  }
  std::fflush(stdout);

  const bool writes = !file_.empty() || !options_.save.empty() || !options_.json.empty();
  if (options_.group.all_reduce(writes ? 1 : 0) > 0) {
    options_.held_signals = std::make_shared<StopSignals>();
  }
  // Rank 0's generator is the one that is saved, and the others' follow from it.
  constexpr std::uint64_t kSeedsApart = 0x9E3779B97F4A7C15;
  reprise::Generator::State state = reprise::default_generator().state();
  state.seed += kSeedsApart * options_.group.rank();
  reprise::default_generator().set_state(state);
  saved_at_ = Clock::now();
}

bool TrainingRun::resume() {
  if (options_.leads()) lock_.emplace(file_.parent_path() / ".checkpoint.lock");
  const double ranks_that_see_it = options_.group.all_reduce(fs::exists(file_) ? 1 : 0);
  if (ranks_that_see_it == 0) return false;
  if (ranks_that_see_it < options_.group.size()) {
    throw Error(fmt::format("only {} of the {} ranks see {}. Use a folder that all hosts share.",
                            ranks_that_see_it, options_.group.size(), file_.string()));
  }
  const std::string now = config_;
  checkpoint_.load(file_);
  fmt::print("checkpoint: going on from step {} in {}\n", steps(), file_.string());
  report_changes(std::exchange(config_, now), now, file_);
  return true;
}

void TrainingRun::add_step(double loss, double weight) {
  if (!std::isfinite(loss)) {
    throw Error(fmt::format(
        "the loss became {} in step {}. Lower --lr, or look for huge or missing values in the "
        "data{}.",
        std::isnan(loss) ? "NaN" : "infinite", steps() + 1,
        options_.check_nan ? "" : "; --check-nan names the op that makes the first NaN"));
  }
  ++progress_.steps;
  ++progress_.steps_in_epoch;
  progress_.loss_sum += loss * weight;
  progress_.weight_sum += weight;
  progress_.last_loss = progress_.loss_sum / progress_.weight_sum;
  if (epoch() == 1) progress_.first_loss = progress_.last_loss;
  log({{"train/loss", loss}});
}

bool TrainingRun::end_batch(std::int64_t batches) {
  // After the last batch the loader is already in the next epoch, so `end_epoch` must come first.
  if (++progress_.batches_in_epoch == batches) return true;
  is_cut_short_ = is_out_of_steps();
  is_cut_short_ ? save() : save_if_due();
  return !is_cut_short_;
}

void TrainingRun::end_epoch(Metrics metrics) {
  if (is_cut_short_) return;
  log({{"train/epoch_loss", last_loss()}});
  log(metrics);
  progress_ = {
      .steps = steps(), .epochs = epoch(), .first_loss = first_loss(), .last_loss = last_loss()};
  has_epochs_left() ? save_if_due() : save();
}

void TrainingRun::log(Metrics metrics) {
  for (const auto& [name, value] : metrics) {
    if (std::isnan(value)) continue;
    reprise::Profiler::record(name, value);
    if (log_) log_->add(name, steps(), value);
  }
}

void TrainingRun::save_if_due() {
  const std::chrono::duration<double> unsaved = Clock::now() - saved_at_;
  save_if(unsaved.count() >= options_.checkpoint_every);
}

void TrainingRun::save() {
  if (log_) log_->flush();
  save_if(true);
}

void TrainingRun::save_if(bool is_due) {
  if (!options_.held_signals) return;
  const std::vector<double> of_any_rank = options_.group.all_reduce(
      {static_cast<double>(StopSignals::take()), is_due && !file_.empty() ? 1.0 : 0.0},
      reprise::Aggregate::max);
  const auto signal = static_cast<int>(of_any_rank[0]);
  if (signal == 0 && of_any_rank[1] == 0) return;

  if (log_) log_->flush();  // First, so that no kill leaves the log behind the checkpoint.
  const reprise::Profiler::Pause pause;
  const char* cause = signal == SIGINT ? "Ctrl-C" : "SIGTERM";
  if (options_.leads() && !file_.empty()) checkpoint_.save(file_);
  if (options_.leads() && signal != 0) write_results_so_far(cause);
  options_.group.barrier();  // A rank that left now could have the writer killed.
  saved_at_ = Clock::now();
  if (signal == 0) return;

  std::string message = fmt::format("stopped by {} after step {}.", cause, steps());
  if (!options_.save.empty())
    message += fmt::format(" The weights so far are in {}.", options_.save);
  if (!file_.empty()) message += fmt::format(" The same command goes on from {}.", file_.string());
  throw Error(message);
}

// Nothing is scored, since a scheduler's SIGKILL may be seconds away.
void TrainingRun::write_results_so_far(const std::string& cause) const {
  if (!options_.save.empty()) save_weights_(options_.save);
  write_json({.device = report_.device,
              .config = report_.config,
              .metrics = {{"stopped_by", cause},
                          {"steps", steps()},
                          {"first_loss", first_loss()},
                          {"last_loss", last_loss()}}},
             options_);
}

}  // namespace examples
