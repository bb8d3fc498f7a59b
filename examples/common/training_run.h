// The bookkeeping around a training loop.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/fingerprint.h"
#include "common/output_files.h"
#include "common/progress_bar.h"
#include "common/report.h"
#include "common/run_options.h"
#include "common/run_record.h"
#include "reprise/core/nan_check.h"
#include "reprise/nn/checkpoint.h"
#include "reprise/nn/metric_log.h"

namespace examples {

/// What the examples' training loops share: counting steps and epochs, checkpoints, Ctrl-C, the log
/// of metrics, and the end of a run whose loss is no longer finite.
///
///     TrainingRun run(options, report);
///     run.state().add_model("model", model).add("optimizer", adam).add("loader", loader);
///     run.begin([&](Fingerprint& data) { data.add(x).add(y); },
///               [&](const auto& file) { nn::save(model, file); });
///     const Profiler profiler;
///     while (run.has_epochs_left()) {
///       run.run_epoch(loader, [&](const Batch& batch) { run.add_step(step(batch)); });
///       run.end_epoch({{"validation/accuracy", validate(model)}});
///     }
///     run.end(profiler, step.stats());
///
/// A stop for a signal is an exception, thrown once the checkpoint, --save and --json are on disk.
/// Under mpirun every rank makes the same calls with the same numbers, and rank 0 writes the one
/// checkpoint.
class TrainingRun {
 public:
  using Metrics = std::initializer_list<std::pair<std::string_view, double>>;
  using SaveWeights = std::function<void(const std::filesystem::path&)>;
  using AddData = std::function<void(Fingerprint&)>;

  /// The options and the report must outlive the run.
  TrainingRun(const RunOptions& options, Report& report);
  /// If the other ranks have been lost, it writes --save and --json.
  ~TrainingRun();
  TrainingRun(const TrainingRun&) = delete;
  TrainingRun& operator=(const TrainingRun&) = delete;

  /// Before `begin`, add all that the loop changes.
  reprise::nn::Checkpoint& state() { return checkpoint_; }
  /// Before `begin`: a fact for the checkpoint's `RunRecord`.
  void record(const std::string& name, const std::string& value) { record_[name] = value; }
  /// Before `begin`: a folder that the run writes to. A resumed run refuses one that is another's.
  void claim(const std::string& flag, const std::filesystem::path& folder);
  /// Before `begin`, for a loop that is not one of epochs: whether a loaded state is at its end.
  void finishes_when(std::function<bool()> has_finished) {
    has_finished_ = std::move(has_finished);
  }
  /// Loads the checkpoint in the folder of --resume, if there is one yet, and throws if it is of
  /// other data or other flags. From here on each rank draws random numbers of its own.
  /// `save_weights` writes --save if the run is stopped.
  void begin(const AddData& add_data, SaveWeights save_weights);

  /// Whether --epochs and --max-steps allow more training.
  bool has_epochs_left() const { return epoch() <= options_.epochs && !is_out_of_steps(); }
  bool is_out_of_steps() const { return options_.max_steps > 0 && steps() >= options_.max_steps; }

  /// For a loop that keeps its own best weights: whether --patience epochs have passed since then.
  /// If so it says that, and writes the checkpoint. Scores that are read late may move
  /// `best_epoch`.
  bool has_stopped_early(const std::int64_t& best_epoch);

  /// A bar for the steps of this epoch, whose time left is that of the whole run.
  ProgressBar epoch_bar(std::int64_t batches) const;

  /// Calls `step` on each batch that is left of the epoch.
  template <class Batches, class Step>
  void run_epoch(Batches& batches, const Step& step) {
    const auto count = static_cast<std::int64_t>(batches.size());
    for (const auto& batch : batches) {
      step(batch);
      if (!end_batch(count)) break;
    }
    read_pending();
  }

  /// Throws if the loss is not finite, on a GPU a step late. `weight` is its share in the epoch's
  /// mean.
  void add_step(const reprise::Tensor& loss, double weight = 1);
  /// Calls `use` with a small result of the latest step, on the CPU. On a GPU that is once the next
  /// step has been queued, or before `run_epoch` ends or the state is saved.
  void read_late(const reprise::Tensor& result, std::function<void(const reprise::Tensor&)> use);
  /// Whether --max-steps came in the middle of the epoch, whose rest a resumed run will do.
  bool is_cut_short() const { return is_cut_short_; }
  /// Call it once all else about the epoch is done. It logs the mean loss and `metrics`.
  void end_epoch(Metrics metrics = {});
  /// Prints the epoch's number and mean loss, and then `more`.
  void print_epoch(const std::string& more = "") const;
  /// After the last epoch: gives the report its timings, and the first and the last loss.
  void end(const reprise::Profiler& profiler, const reprise::CompileStats& compile);

  // For a loop that is not one of epochs. Call them where `state` holds all there is to know.
  void save_if_due();
  void save();
  void log(Metrics metrics) { log(steps(), metrics); }
  void log(std::int64_t step, Metrics metrics);

  std::int64_t steps() const { return progress_.steps; }
  /// The epoch under way, counted from 1.
  std::int64_t epoch() const { return progress_.epochs + 1; }
  std::int64_t steps_in_epoch() const { return progress_.steps_in_epoch; }
  /// The mean losses over the first and the latest epoch.
  double first_loss() const { return progress_.first_loss; }
  double last_loss() const { return progress_.last_loss; }
  /// That of the latest step whose loss has been read.
  double step_loss() const { return step_loss_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Progress {
    std::int64_t steps = 0, epochs = 0;
    std::int64_t batches_in_epoch = 0, steps_in_epoch = 0;
    double loss_sum = 0, weight_sum = 0;
    double first_loss = NAN, last_loss = NAN;
    REPRISE_FIELDS(steps, epochs, batches_in_epoch, steps_in_epoch, loss_sum, weight_sum,
                   first_loss, last_loss)
  };

  struct Pending {
    std::function<void()> work;
    std::int64_t step;
  };

  /// Leaves the work of the latest `steps_left` steps.
  void read_pending(std::int64_t steps_left = 0);
  void add_loss(std::int64_t step, double loss, double weight);
  /// False if the loop must end before the epoch does.
  bool end_batch(std::int64_t batches);
  /// False if there is no checkpoint yet.
  bool resume();
  void check_same_run(const RunRecord& before);
  /// Writes the checkpoint if any rank finds it due, or has had a signal. Then it throws for that.
  void save_if(bool is_due);
  void write_results_so_far(const std::string& cause) const;

  const RunOptions& options_;
  Report& report_;
  SaveWeights save_weights_;
  std::filesystem::path file_;  // Empty without --resume.
  RunRecord record_;
  std::string record_text_;
  std::vector<std::pair<std::string, std::filesystem::path>> claims_;
  std::function<bool()> has_finished_;
  Progress progress_;
  std::deque<Pending> pending_;
  double step_loss_ = NAN;
  bool is_cut_short_ = false;
  reprise::nn::Checkpoint checkpoint_;
  Clock::time_point saved_at_;
  std::optional<FolderLock> lock_;
  std::optional<reprise::nn::MetricLog> log_;
  reprise::NanCheck nan_check_;
};

}  // namespace examples
