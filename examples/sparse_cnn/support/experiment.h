// What the stages before and after pruning share, with their checkpoints, scores and printing.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "../adaptive.h"
#include "common/classification.h"
#include "common/early_stop.h"
#include "common/report.h"
#include "common/training_run.h"
#include "images.h"
#include "options.h"

namespace examples::sparse_cnn {

/// The model at the end of a stage.
struct Summary {
  double density = 0, accuracy = 0;
  double step_ms = 0;  ///< The median, or 0 if there were too few steps.
  REPRISE_FIELDS(density, accuracy, step_ms)
};

/// How far the experiment has come.
struct Stage {
  bool is_pruning = false;
  std::int64_t steps = 0;  ///< The steps taken in this stage.
  std::int64_t largest_batch = 0;
  Summary before, after;
  double just_pruned_accuracy = 0;
  std::int64_t regrown = 0;
  REPRISE_FIELDS(is_pruning, steps, largest_batch, before, after, just_pruned_accuracy, regrown)
};

/// One model and one optimizer serve both stages.
struct Experiment {
  const Options& options;
  const Group& group;
  Report report;
  Images images;
  Model model;
  nn::Optimizer optimizer;
  std::optional<AdaptivePruning> adaptive;
  Stage stage;
  TrainingRun run;
  std::optional<Classification> tested;  ///< By the latest test.
  EarlyStop early;                       ///< Of the current stage.

  /// Opens the images and makes the model. `backbone` is a file of pretrained weights, or empty.
  Experiment(const Options& given, const SavedModel& saved, const std::filesystem::path& backbone);

  /// Goes on from the checkpoint of --resume, if there is one.
  void begin();
  /// The length of the current stage, under --max-steps.
  std::int64_t steps_in_stage() const;
  bool is_stage_over() const { return stage.steps >= steps_in_stage() || early.should_stop(); }
  /// For --patience, after an epoch.
  void validate();
  /// Scores the model, and writes a checkpoint.
  void end_stage();
  /// Starts the second stage, at the beginning of an epoch.
  void begin_pruning();

  /// Prunes by magnitude, and then calls `choose_forms`.
  void prune_to(double density);
  /// Makes each pruned layer sparse or masked, as --form asks.
  void choose_forms();
  double test_accuracy();
  /// The names of the classes, or empty ones.
  Names classes() const;
  void save(const std::filesystem::path& file) const;

  // Each of these prints its figures, and keeps them for the report.
  void report_dense();
  void report_just_pruned();
  void report_new_masks(std::int64_t step, AdaptivePruning::Change change);
  void report_pruned();
  /// Also writes the test split's --predictions.
  void report_classes();
};

}  // namespace examples::sparse_cnn
