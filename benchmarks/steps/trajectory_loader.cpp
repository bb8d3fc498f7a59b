// What the trajectory example's loader costs: an epoch from CSV files, and one from the cache in
// memory, beside one over the same batches made beforehand. The three take turns, since a machine's
// speed drifts by more than they differ.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "common/output_files.h"
#include "steps/steps.h"
#include "trajectory/model.h"
#include "trajectory/support/dataset.h"
#include "trajectory/support/generate.h"

namespace bench {
namespace {

namespace fs = std::filesystem;
using namespace reprise;
using namespace examples::trajectory;

constexpr std::int64_t kSceneFiles = 1024;

class SceneFolder {
 public:
  SceneFolder() {
    examples::make_folder(path_);
    for (std::int64_t i = 0; i < kSceneFiles; ++i) {
      write_recording(path_ / (std::to_string(i) + ".csv"), generate_recording(i));
    }
  }
  ~SceneFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  SceneFolder(const SceneFolder&) = delete;
  SceneFolder& operator=(const SceneFolder&) = delete;

  const fs::path& path() const { return path_; }

 private:
  fs::path path_ =
      fs::temp_directory_path() / ("reprise-scenes-" + std::to_string(std::random_device()()));
};

class Race {
 public:
  explicit Race(Device device) : loading_{.batch_size = 32, .device = device} {
    nn::move_to(model_, device);
    for (const Batch& batch : data::Loader(cached_, collate, loading_)) ready_.push_back(batch);
  }

  void run_round() {
    const double ready = seconds_for(ready_);
    from_files_.push_back(ready / seconds_for(data::Loader(files_, collate, loading_)));
    from_memory_.push_back(ready / seconds_for(data::Loader(cached_, collate, loading_)));
  }

  /// Rates, as shares of that on ready batches.
  Counters results() const {
    return {{"from_files", median(from_files_)}, {"from_memory", median(from_memory_)}};
  }

 private:
  template <class Batches>
  double seconds_for(Batches&& batches) {
    const auto start = std::chrono::steady_clock::now();
    for (const Batch& batch : batches) step_(batch).item();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  data::LoaderOptions loading_;
  SceneFolder folder_;
  Scenes files_{folder_.path(), {}};
  CachedScenes cached_{files_};
  std::vector<Batch> ready_;
  Model model_;
  nn::Adam adam_ = make_optimizer(model_);
  Compiled<std::function<Tensor(const Batch&)>> step_{
      [this](const Batch& batch) { return train_step(model_, adam_, batch, Phase::first).loss; },
      {}};
  std::vector<double> from_files_, from_memory_;
};

}  // namespace

void add_trajectory_epochs() {
  for (const Device device : devices()) {
    add("loader/trajectory/" + name_of(device), [=] {
      const auto race = std::make_shared<Race>(device);
      return Workload{.run = [=] { race->run_round(); },
                      .counters = [=] { return race->results(); }};
    });
  }
}

}  // namespace bench
