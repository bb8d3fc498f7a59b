// Checkpoints, resuming, stopping on a signal, and the log of metrics.
#include "common/training_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <random>
#include <vector>

#include "reprise/core/profiler.h"
#include "reprise/core/readback.h"

namespace examples {
namespace {

namespace fs = std::filesystem;
using reprise::Error;

constexpr const char* kData = "data_fingerprint";
constexpr const char* kId = "run_id";

/// The file in which a folder names the run that uses it for a flag, such as ".log.run".
fs::path owner_file(const std::string& flag, const fs::path& folder) {
  return folder / fmt::format(".{}.run", flag.substr(2));
}

}  // namespace

TrainingRun::TrainingRun(const RunOptions& options, Report& report)
    : options_(options),
      report_(report),
      file_(options.checkpoint()),
      record_(record_of(*options.flags)),
      nan_check_(options.check_nan) {
  checkpoint_.add("progress", progress_).add("config", record_text_);
  std::random_device random;
  record_[kId] = fmt::format("{:08x}{:08x}", random(), random());
  claim("--log", options.log);
}

// The checkpoint stays as it is: a step that was cut off cannot be resumed bit for bit.
TrainingRun::~TrainingRun() {
  if (!options_.stall_watch.is_first_survivor() || !save_weights_) return;
  try {
    write_results_so_far(options_.stall_watch.cause());
    if (options_.save.empty()) return;
    fmt::print(stderr, "the weights after step {} are in {}\n", steps(), options_.save);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
}

void TrainingRun::claim(const std::string& flag, const fs::path& folder) {
  if (!folder.empty()) claims_.emplace_back(flag, folder);
}

void TrainingRun::begin(const AddData& add_data, SaveWeights save_weights) {
  if (!file_.empty() && options_.leads()) {
    Fingerprint data;
    add_data(data);
    record_[kData] = fmt::format("{:016x}", data.value());
  }
  const bool resumes = !file_.empty() && resume();
  record_text_ = to_text(record_);
  // Before a new checkpoint, with which a second try would take another run's log for its own.
  if (!options_.log.empty()) {
    log_.emplace(options_.log,
                 reprise::nn::MetricLogOptions{resumes ? std::optional(steps()) : std::nullopt});
  }
  if (!file_.empty() && options_.leads()) {
    checkpoint_.save(file_);  // So that a folder that cannot take it fails now.
    if (!resumes) fmt::print("checkpoint: a new one in {}\n", file_.string());
  }
  for (const auto& [flag, folder] : claims_) replace_file(owner_file(flag, folder), record_[kId]);
  save_weights_ = std::move(save_weights);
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
  checkpoint_.load(file_);
  fmt::print("checkpoint: going on from step {} in {}\n", steps(), file_.string());
  if (options_.leads()) check_same_run(read_record(file_));
  return true;
}

void TrainingRun::check_same_run(const RunRecord& before) {
  check_changed_flags(before, *options_.flags, has_finished_ ? has_finished_() : !has_epochs_left(),
                      file_);
  if (before.contains(kData) && before.at(kData) != record_[kData]) {
    throw Error(fmt::format(
        "{} is of a run on other data. Give the data as it was, or --resume another folder.",
        file_.string()));
  }
  if (!options_.load.empty() && before.contains("load") &&
      fs::path(before.at("load")).filename() != fs::path(options_.load).filename()) {
    throw Error(
        fmt::format("{} is of a run that did not start from --load {}. Leave that flag out, or "
                    "--resume another folder.",
                    file_.string(), options_.load));
  }
  const bool is_beyond = options_.max_steps > 0 && steps() > options_.max_steps;
  if (!has_finished_ &&
      (is_beyond || progress_.epochs + (steps_in_epoch() > 0 ? 1 : 0) > options_.epochs)) {
    throw Error(fmt::format(
        "{} has done {} epochs and {} steps, which is more than {} asks for. Raise it, or --resume "
        "another folder.",
        file_.string(), progress_.epochs, steps(), is_beyond ? "--max-steps" : "--epochs"));
  }
  if (before.contains(kId)) record_[kId] = before.at(kId);
  for (const auto& [flag, folder] : claims_) {
    std::string owner;
    if (!(std::ifstream(owner_file(flag, folder)) >> owner) || owner == record_[kId]) continue;
    throw Error(fmt::format(
        "{} {}: it belongs to another run than {}. Name this run's folder, or a new one.", flag,
        folder.string(), file_.string()));
  }
}

bool TrainingRun::has_stopped_early(const std::int64_t& best_epoch) {
  const auto is_due = [&] {
    return options_.patience > 0 && progress_.epochs - best_epoch >= options_.patience;
  };
  if (is_due()) read_pending();
  if (!is_due()) return false;
  fmt::print("stopped early: after epoch {}\n", progress_.epochs);
  report_.metrics.emplace_back("stopped_early", true);
  save();
  return true;
}

ProgressBar TrainingRun::epoch_bar(std::int64_t batches) const {
  // In floating point, since --epochs may be huge where --max-steps is to end the run.
  constexpr double kEndless = 1e15;
  const double by_epochs =
      static_cast<double>(options_.epochs - progress_.epochs) * static_cast<double>(batches);
  auto left = static_cast<std::int64_t>(std::min(by_epochs, kEndless));
  if (options_.max_steps > 0)
    left = std::min(left, options_.max_steps - steps() + steps_in_epoch());
  const std::int64_t own = std::min(left, batches);
  return {fmt::format("epoch {}/{}, step", epoch(), options_.epochs), own, left - own};
}

void TrainingRun::add_step(const reprise::Tensor& loss, double weight) {
  ++progress_.steps;
  ++progress_.steps_in_epoch;
  read_late(loss,
            [this, weight, step = steps(), is_first = epoch() == 1](const reprise::Tensor& value) {
              add_loss(step, value.item<double>(), weight);
              if (is_first) progress_.first_loss = progress_.last_loss;
            });
  read_pending(std::isnan(step_loss_) ? 0 : 1);  // The progress bar needs a first loss.
}

void TrainingRun::read_late(const reprise::Tensor& result,
                            std::function<void(const reprise::Tensor&)> use) {
  if (result.device().is_cpu()) return use(result);
  pending_.push_back(
      {[use = std::move(use), late = reprise::Readback(result)] { use(late.get()); }, steps()});
}

void TrainingRun::read_pending(std::int64_t steps_left) {
  for (; !pending_.empty() && pending_.front().step + steps_left <= steps(); pending_.pop_front()) {
    pending_.front().work();
  }
}

void TrainingRun::add_loss(std::int64_t step, double loss, double weight) {
  if (!std::isfinite(loss)) {
    throw Error(fmt::format(
        "the loss became {} in step {}. Lower --lr, or look for huge or missing values in the "
        "data{}.",
        std::isnan(loss) ? "NaN" : "infinite", step,
        options_.check_nan ? "" : "; --check-nan names the op that makes the first NaN"));
  }
  step_loss_ = loss;
  progress_.loss_sum += loss * weight;
  progress_.weight_sum += weight;
  progress_.last_loss = progress_.loss_sum / progress_.weight_sum;
  log(step, {{"train/loss", loss}});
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
  const auto close_sums = [this, step = steps()] {
    log(step, {{"train/epoch_loss", last_loss()}});
    progress_.loss_sum = progress_.weight_sum = 0;
  };
  pending_.empty() ? close_sums() : pending_.push_back({close_sums, steps()});
  log(metrics);
  ++progress_.epochs;
  progress_.batches_in_epoch = progress_.steps_in_epoch = 0;
  has_epochs_left() ? save_if_due() : save();
}

void TrainingRun::print_epoch(const std::string& more) const {
  fmt::print("epoch {}: loss {:.4f}{}\n", epoch(), last_loss(), more);
  std::fflush(stdout);
}

void TrainingRun::end(const reprise::Profiler& profiler, const reprise::CompileStats& compile) {
  read_pending();
  report_.profile = profiler.profile();
  report_.compile = compile;
  report_.first_loss = first_loss();
  report_.last_loss = last_loss();
}

void TrainingRun::log(std::int64_t step, Metrics metrics) {
  for (const auto& [name, value] : metrics) {
    if (std::isnan(value)) continue;
    reprise::Profiler::record(name, value);
    if (log_) log_->add(name, step, value);
  }
}

void TrainingRun::save_if_due() {
  const std::chrono::duration<double> unsaved = Clock::now() - saved_at_;
  save_if(unsaved.count() >= options_.checkpoint_every);
}

void TrainingRun::save() {
  read_pending();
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

  read_pending();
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
