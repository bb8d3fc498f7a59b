// An epoch of a compiled training step behind a loader, by dataset and number of workers. The step
// uses the whole thread pool, so on a CPU the workers compete with it for the cores.
//
// `w0_ms` is an epoch without workers. `w1` to `w8` and `auto` are the others' times as a share of
// it.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "steps/steps.h"

namespace bench {
namespace {

using namespace reprise;
using namespace std::chrono_literals;

constexpr std::int64_t kClasses = 10;
constexpr int kMostWorkers = 8;

struct Case {
  const char* name;
  std::int64_t batch_size = 256;
  std::int64_t width = 256;  ///< Of the samples and of the model.
  std::int64_t batches = 32;
  int passes = 0;                         ///< Of arithmetic over each sample.
  std::chrono::microseconds sleep = 0us;  ///< For each batch.
};

constexpr Case kCases[] = {
    {.name = "tiny", .batch_size = 16, .width = 16, .batches = 1024},  // Nearly all overhead.
    {.name = "cheap"},
    {.name = "light", .passes = 1},
    {.name = "heavy", .passes = 8},
    {.name = "sleeping", .sleep = 4ms},
};

struct Batch {
  Tensor x, labels;
  REPRISE_FIELDS(x, labels)
};

class Rows {
 public:
  explicit Rows(const Case& spec) : spec_(spec), table_(randn({size(), spec.width})) {}

  std::int64_t size() const { return spec_.batches * spec_.batch_size; }

  Batch batch(data::Indices indices) const {
    std::this_thread::sleep_for(spec_.sleep);
    const Tensor x = empty({indices.size(), spec_.width});
    const Tensor labels = empty({indices.size()}, {.dtype = DType::int64});
    const std::span table = table_.span<const float>();
    float* row = x.span<float>().data();
    std::int64_t* label = labels.span<std::int64_t>().data();
    for (const std::int64_t index : indices) {
      std::copy_n(&table[index * spec_.width], spec_.width, row);
      for (int pass = 0; pass < spec_.passes; ++pass) {
        std::transform(row, row + spec_.width, row, [](float value) { return std::sin(value); });
      }
      row += spec_.width;
      *label++ = index % kClasses;
    }
    return {x, labels};
  }

 private:
  Case spec_;
  Tensor table_;
};

/// One model and dataset, with a loader for each number of workers. They take turns, and each epoch
/// is compared with the others of its round, since a machine's speed drifts by more than they
/// differ.
class Contest {
 public:
  Contest(const Case& spec, Device device)
      : device_(device),
        rows_(spec),
        model_(nn::Linear(spec.width, spec.width), nn::Relu{}, nn::Linear(spec.width, spec.width),
               nn::Relu{}, nn::Linear(spec.width, kClasses)) {
    nn::move_to(model_, device);
    data::LoaderOptions options{.batch_size = spec.batch_size, .shuffle = true, .device = device};
    for (int workers = 0; workers <= kMostWorkers; ++workers) {
      options.workers = workers;
      entrants_.push_back(
          {std::string("w") + std::to_string(workers), data::Loader(rows_, options)});
    }
    options.workers = std::nullopt;
    entrants_.push_back({"auto", data::Loader(rows_, options)});
  }

  void run_round() {
    std::vector<std::size_t> order(entrants_.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    for (const std::size_t i : order)
      entrants_[i].seconds.push_back(run_epoch(entrants_[i].loader));
  }

  Counters results() const {
    const std::vector<double>& none = entrants_.front().seconds;
    const data::LoaderStats automatic = entrants_.back().loader.stats();
    Counters counters = {{"w0_ms", 1e3 * median(none)},
                         {"auto_wait", automatic.wait_fraction()},
                         {"auto_workers", automatic.workers}};
    for (const Entrant& entrant : std::span(entrants_).subspan(1)) {
      std::vector<double> ratios(none.size());
      std::ranges::transform(entrant.seconds, none, ratios.begin(), std::divides());
      counters.emplace_back(entrant.name, median(ratios));
    }
    return counters;
  }

 private:
  struct Entrant {
    std::string name;
    data::Loader<Batch> loader;
    std::vector<double> seconds = {};
  };

  double run_epoch(data::Loader<Batch>& loader) {
    const auto start = std::chrono::steady_clock::now();
    for (const Batch& batch : loader) step_(batch);
    synchronize(device_);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    loader.seek(loader.position());  // Or it would prefetch in another's time.
    return time.count();
  }

  Device device_;
  Rows rows_;
  nn::Sequential model_;
  nn::Adam adam_{model_};
  Compiled<std::function<void(const Batch&)>> step_{
      [this](const Batch& batch) {
        adam_.update(backward(cross_entropy(model_(batch.x), batch.labels)));
      },
      {}};
  std::vector<Entrant> entrants_;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace

void add_loader_epochs() {
  for (const Device device : devices()) {
    for (const Case& spec : kCases) {
      add(std::string("loader/") + spec.name + "/" + name_of(device), [=] {
        const auto contest = std::make_shared<Contest>(spec, device);
        return Workload{.run = [=] { contest->run_round(); },
                        .counters = [=] { return contest->results(); }};
      });
    }
  }
}

}  // namespace bench
