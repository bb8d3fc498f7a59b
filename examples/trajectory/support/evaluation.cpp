// Scores the predicted paths, or writes them as CSV.
#include "evaluation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/prediction_file.h"
#include "common/progress_bar.h"

namespace examples::trajectory {
namespace {

using namespace reprise;

constexpr int kMostCompiledSizes = 64;

/// What the host knows of a scene. One with a problem is not in the batch.
struct Subject {
  std::string scene, track = {}, problem = {};
  Point origin = {};
};

struct NamedBatch {
  Batch batch;
  std::vector<Subject> subjects = {};
  REPRISE_FIELDS(batch)
};

struct NamedScenes {
  const Scenes& scenes;

  std::int64_t size() const { return scenes.size(); }

  NamedBatch batch(data::Indices indices) const {
    NamedBatch result;
    std::vector<Scene> read;
    for (const std::int64_t index : indices) {
      Subject& subject =
          result.subjects.emplace_back(Subject{std::filesystem::path(scenes.name(index)).stem()});
      try {
        const Recording recording = scenes.recording(index, /*needs_future=*/false);
        subject.track = recording.front().id;
        subject.origin = recording.front().at[kNow];
        read.push_back(make_scene(recording));
      } catch (const Error& error) {
        subject.problem = error.what();
      }
    }
    result.batch = collate(read);
    return result;
  }
};

void add_paths(const Subject& subject, std::span<const float> points, PredictionFile& file) {
  const std::string scene = csv_field(subject.scene), track = csv_field(subject.track);
  if (!std::ranges::all_of(points, [](float value) { return std::isfinite(value); })) {
    return file.add_problem(scene, "the model gives no number for it");
  }
  for (std::int64_t i = 0; i < kModes * kFutureSteps; ++i) {
    file.add(fmt::format("{},{},{},{},{:.4f},{:.4f}", scene, track, i / kFutureSteps,
                         i % kFutureSteps + 1, subject.origin.x + points[2 * i],
                         subject.origin.y + points[2 * i + 1]));
  }
}

}  // namespace

Tensor predict(const Model& model, const Batch& batch, const Options& options) {
  const EvalMode eval;
  const NoGrad no_grad;
  return model(batch, options.initial_state());
}

Scores evaluate(const Model& model, const CachedScenes& scenes, const Options& options,
                Device device) {
  const Group& group = options.run.group;
  data::Loader loader(scenes, collate,
                      own_part(options.loader.options_for(device), scenes.size(), group));
  Scores scores;
  ProgressBar bar("scoring scene", scenes.size());
  for (const Batch& batch : loader) {
    if (batch.size() == 0) continue;
    const Tensor paths = predict(model, batch, options);
    scores.of_one.add(best_errors(slice(paths, 1, 0, 1), batch.agents.y));
    scores.of_all.add(best_errors(paths, batch.agents.y));
    bar.update(scores.of_all.scenes(),
               [&] { return fmt::format("minADE {:.3f}", scores.of_all.min_ade()); });
  }
  scores.of_one.add_other_ranks(group);
  scores.of_all.add_other_ranks(group);
  if (scores.of_all.scenes() == 0) {
    throw Error("every scene to score is damaged. Run without --skip-damaged to see why.");
  }
  return scores;
}

void write_paths(const Model& model, const Scenes& scenes, const Options& options, Report& report) {
  constexpr std::size_t kNumbersOfAScene = kModes * kFutureSteps * 2;
  PredictionFile file(options.run.predictions, {"scene"}, {"track_id", "mode", "step", "x", "y"});
  auto paths_of = compile([&](const Batch& batch) { return predict(model, batch, options); },
                          {.enabled = !options.run.eager, .max_plans = kMostCompiledSizes});
  ProgressBar bar("predicting scene", scenes.size());
  std::int64_t done = 0;
  const Profiler profiler;
  for (const auto& [batch, subjects] :
       data::Loader(NamedScenes{scenes}, options.loader.options_for(report.device))) {
    const std::vector<float> paths =
        batch.size() > 0 ? paths_of(batch).to_vector() : std::vector<float>();
    std::span rest(paths);
    for (const Subject& subject : subjects) {
      if (!subject.problem.empty()) {
        file.add_problem(csv_field(subject.scene), subject.problem);
        continue;
      }
      add_paths(subject, rest.first(kNumbersOfAScene), file);
      rest = rest.subspan(kNumbersOfAScene);
    }
    options.run.group.report_progress();
    bar.update(done += std::ssize(subjects), [] { return ""; });
  }
  file.finish(report);
  report.adopt(profiler, paths_of.stats());
}

}  // namespace examples::trajectory
