// The text example's step at the sizes of Burn's AG News example, and what its loader adds to it.
#include <chrono>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "steps/steps.h"
#include "text/support/corpus.h"

namespace bench {
namespace {

using namespace reprise;
using namespace examples::text;

constexpr std::int64_t kBatchSize = 32;

/// Texts of these lengths, whose ids follow Zipf's law as words do.
Corpus make_corpus(const std::vector<std::int64_t>& lengths, const Architecture& sizes = {}) {
  std::vector<double> weights(sizes.vocabulary);
  for (std::size_t id = 1; id < weights.size(); ++id) weights[id] = 1 / static_cast<double>(id);
  std::discrete_distribution<std::int32_t> draw_id(weights.begin(), weights.end());
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same work in every run.
  std::vector<Corpus::Ids> texts;
  for (const std::int64_t length : lengths) {
    for (std::int32_t& id : texts.emplace_back(length)) id = draw_id(random);
  }
  return {texts, randint(lengths.size(), 0, sizes.classes).to_vector<std::int64_t>()};
}

/// The peer's 1,802 tokens, in the bucket that the example would give them.
Batch typical_batch() {
  std::vector<std::int64_t> indices(kBatchSize);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<std::int64_t> lengths(kBatchSize);
  for (const std::int64_t i : indices) lengths[i] = 32 + 3 * i / 2;
  lengths.back() = 120;
  return make_corpus(lengths).batch(indices).tensors;
}

struct TextTrainer {
  explicit TextTrainer(Device device, Batch fixed = typical_batch(), const Architecture& sizes = {})
      : batch(std::move(fixed)), model(sizes) {
    nn::move_to(batch, device);
    nn::move_to(model, device);
  }

  Tensor step() { return step_on(batch); }
  Tensor step_on(const Batch& any) { return train_step(model(any), any.labels, adam); }

  Batch batch;
  Model model;
  nn::Adam adam = make_optimizer(model, 1e-4);
};

/// One long text. The vocabulary is small, so that the memory is mostly that of the activations.
std::shared_ptr<TextTrainer> train_on_one_text(std::int64_t length, Device device) {
  const Architecture sizes{.vocabulary = 256, .max_length = length, .layers = 2};
  const std::int64_t first[] = {0};
  return std::make_shared<TextTrainer>(device, make_corpus({length}, sizes).batch(first).tensors,
                                       sizes);
}

/// Batches whose sizes vary, from the loader and then the very same ones again, ready.
class Epochs {
 public:
  explicit Epochs(Device device)
      : trainer_(device),
        loader_(make_corpus(randint(kBatches * kBatchSize, 24, 90).to_vector<std::int64_t>()),
                {.batch_size = kBatchSize, .shuffle = true, .device = device}) {}

  void run_both() {
    std::vector<CountedBatch> ready;
    const std::int64_t replays = step_.stats().replays;
    const double loading = time([&] {
      for (const CountedBatch& batch : loader_) step_(ready.emplace_back(batch).tensors).item();
    });
    // Otherwise the first pass has recorded a plan for the second.
    if (step_.stats().replays < replays + kBatches) return;
    loader_.seek(loader_.position());  // Or it would prefetch meanwhile.
    loading_ += loading;
    ready_ += time([&] {
      for (const CountedBatch& batch : ready) step_(batch.tensors).item();
    });
  }

  Counters results() const { return {{"loader_over_ready", loading_ / ready_}}; }

 private:
  static constexpr std::int64_t kBatches = 8;

  static double time(const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  TextTrainer trainer_;
  data::Loader<CountedBatch> loader_;
  Compiled<std::function<Tensor(const Batch&)>> step_{
      [this](const Batch& batch) { return trainer_.step_on(batch); }, {}};
  double loading_ = 0, ready_ = 0;
};

}  // namespace

void add_text_steps() {
  add_step("text/agnews", [](Device device) { return std::make_shared<TextTrainer>(device); });
  for (const std::int64_t length : {1024, 2048, 4096}) {
    add_step("text/long" + std::to_string(length),
             [=](Device device) { return train_on_one_text(length, device); });
  }
  for (const Device device : devices()) {
    add("loader/text/" + name_of(device), [=] {
      const auto epochs = std::make_shared<Epochs>(device);
      return Workload{.run = [=] { epochs->run_both(); },
                      .counters = [=] { return epochs->results(); }};
    });
  }
}

}  // namespace bench
