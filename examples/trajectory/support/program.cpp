// A whole run: opens the scenes, builds the model, trains it, scores it and draws a scene.
#include "program.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <span>

#include "../training.h"
#include "common/job.h"
#include "common/output_files.h"
#include "common/report.h"
#include "common/saved_model.h"
#include "evaluation.h"
#include "generate.h"
#include "options.h"
#include "picture.h"

namespace examples::trajectory {
namespace {

namespace fs = std::filesystem;
using namespace reprise;

/// Without scenes to validate on, the training scenes are the ones scored.
struct Split {
  std::shared_ptr<const Scenes> training, scored;
};

Split open_scenes(const Options& options) {
  const auto open = [&](const fs::path& path) {
    return std::make_shared<const Scenes>(path, options.reading);
  };
  const fs::path root = options.run.data;
  Split split;
  if (!options.validation.empty()) {
    split.scored = open(options.validation);
  } else if (root.empty()) {
    split.scored = std::make_shared<const Scenes>(options.scenes, (options.scenes + 3) / 4);
  } else if (fs::is_directory(root / "val")) {
    split.scored = open(root / "val");
  }

  if (root.empty()) {
    split.training = std::make_shared<const Scenes>(0, options.scenes);
  } else if (fs::is_directory(root / "train")) {
    split.training = open(root / "train");
  } else {
    const bool has_only_val = options.validation.empty() && split.scored != nullptr;
    split.training = has_only_val ? split.scored : open(root);
  }
  if (split.scored == nullptr) split.scored = split.training;
  return split;
}

void add_score(const Score& score, std::int64_t modes, Report& report) {
  fmt::print("K = {}: minADE {:.4f} m, minFDE {:.4f} m, miss rate {:.4f}\n", modes, score.min_ade(),
             score.min_fde(), score.miss_rate());
  report.add_metrics({{fmt::format("min_ade_{}", modes), score.min_ade()},
                      {fmt::format("min_fde_{}", modes), score.min_fde()},
                      {fmt::format("miss_rate_{}", modes), score.miss_rate()}});
}

void report_skipped(const Split& split, const Group& group, Report& report) {
  constexpr std::size_t kShown = 5;
  std::vector<std::string> errors = split.training->skipped();
  if (split.scored != split.training) {
    std::ranges::move(split.scored->skipped(), std::back_inserter(errors));
  }
  report.metrics.emplace_back("skipped_scenes", std::ssize(errors));
  if (errors.empty()) return;
  // A rank knows only the files that it has read, so each has its say.
  std::FILE* out = group.rank() == 0 ? stdout : stderr;
  fmt::print(out, "skipped as damaged{}: {}\n",
             group.size() > 1 ? fmt::format(" by rank {}", group.rank()) : "", errors.size());
  for (const std::string& error : std::span(errors).first(std::min(kShown, errors.size()))) {
    fmt::print(out, "  {}\n", error);
  }
  if (errors.size() > kShown) fmt::print(out, "  and {} more\n", errors.size() - kShown);
}

/// Checked before training, so that no run is lost for a mistyped flag.
Recording scene_to_draw(const Scenes& scenes, const Options& options) {
  if (options.svg.empty() || !options.run.leads()) return {};
  check_output_path("--svg", options.svg);
  if (options.svg_scene < scenes.size()) return scenes.recording(options.svg_scene);
  throw Error(fmt::format("--svg-scene {}: the scored scenes are numbered from 0 to {}.",
                          options.svg_scene, scenes.size() - 1));
}

void draw(const Model& model, const Recording& recording, const Options& options, Device device) {
  const Scene scene = make_scene(recording);
  Batch batch = collate({&scene, 1});
  nn::move_to(batch, device);
  replace_file(options.svg, draw_scene(recording, predict(model, batch, options)[0]));
}

void write_scenes(const Options& options) {
  if (!options.run.leads()) return;
  const fs::path folder = options.write_scenes;
  make_folder(folder);
  if (!fs::is_empty(folder)) {
    throw Error(
        fmt::format("--write-scenes {}: the folder is not empty, and its files might be "
                    "overwritten. Name a new one.",
                    folder.string()));
  }
  for (std::int64_t number = 0; number < options.scenes; ++number) {
    write_recording(folder / fmt::format("{}.csv", number + 1), generate_recording(number));
  }
  fmt::print("wrote {} generated scenes to {}\n", options.scenes, folder.string());
}

Model make_model(const Options& options, const SavedModel& saved, Device device) {
  Model model;
  saved.load_into(model);
  nn::move_to(model, device);
  options.run.group.broadcast_model(model);
  fmt::print("model: CRAT-Pred; {} parameters\n", nn::parameter_count(model));
  return model;
}

void run_with(Options& options, const CommandLine& flags) {
  if (!options.write_scenes.empty()) return write_scenes(options);
  if (options.run.epochs == 0) options.run.refuse_resume();
  const SavedModel saved(options.run.load, flags);
  options.reading.csv = options.csv.options();
  Report report{.device = options.run.start(), .config = flags.settings()};
  std::optional<Scenes> asked;
  if (!options.run.predict_on.empty())
    asked.emplace(options.run.predict_on, ReadOptions{.csv = options.reading.csv});
  if (asked && options.run.only_predicts()) {
    const Model model = make_model(options, saved, report.device);
    if (options.run.leads()) write_paths(model, *asked, options, report);
    return finish(report, options.run);
  }
  const Split split = open_scenes(options);
  if (options.run.patience > 0 && split.scored == split.training) {
    throw Error("--patience needs scenes to validate on. Pass --validation.");
  }
  fmt::print("data: {}; {} scenes to train on, and {} to score\n",
             options.run.data.empty() ? "generated traffic (pass --data for real files)"
                                      : options.run.data,
             split.training->size(),
             split.scored == split.training ? "the same" : std::to_string(split.scored->size()));
  const Recording drawn = scene_to_draw(*split.scored, options);

  Model model = make_model(options, saved, report.device);
  const CachedScenes kept(*split.training,
                          {.max_bytes = static_cast<std::size_t>(options.memory_cache_mb) << 20});
  const CachedScenes others(*split.scored, {.max_bytes = 0});
  const CachedScenes& scored = split.scored == split.training ? kept : others;
  train(model, *split.training, kept, scored, options, report);
  if (options.run.saves()) nn::save(model, options.run.save, {.metadata = describe_model(flags)});
  const Scores scores = evaluate(model, scored, options, report.device);
  add_score(scores.of_one, 1, report);
  add_score(scores.of_all, kModes, report);
  report.metrics.emplace_back("scored_scenes", scores.of_all.scenes());
  if (options.run.leads() && !options.run.predictions.empty()) {
    write_paths(model, asked ? *asked : *split.scored, options, report);
  }
  report_skipped(split, options.run.group, report);
  if (!drawn.empty()) {
    draw(model, drawn, options, report.device);
    fmt::print("drew {} in {}\n", split.scored->name(options.svg_scene), options.svg);
  }
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("trajectory",
                     "Predicts where a car will go, with CRAT-Pred on Argoverse 1 scenes.", argc,
                     argv, run_with);
}

}  // namespace examples::trajectory
