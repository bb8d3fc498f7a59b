// The sparse_cnn example's step: dense, and under masks that are uniformly random in each layer.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <memory>

#include "sparse_cnn/support/architecture.h"
#include "steps/steps.h"

namespace bench {
namespace {

using namespace reprise;
using namespace examples::sparse_cnn;

constexpr std::int64_t kBatch = 20;
constexpr std::size_t kBatches = 8;  // As the peer cycles through.

class CnnTrainer {
 public:
  CnnTrainer(const Architecture& net, int percent, Device device)
      : model_(net.make(net.channels, net.side, net.classes)),
        sgd_(model_, {.lr = net.lr}),
        loss_(net.loss) {
    for (std::size_t i = 0; i < kBatches; ++i) {
      batches_.push_back(
          {randn({kBatch, net.channels, net.side, net.side}), randint(kBatch, 0, net.classes)});
    }
    if (percent != kUnpruned) prune(net, percent);
    nn::move_to(model_, device);
    for (data::ImageBatch& batch : batches_) nn::move_to(batch, device);
    if (percent != kUnpruned) nn::to_sparse(model_);
  }

  static constexpr int kUnpruned = -1;

  const data::ImageBatch& next_batch() { return batches_[taken_++ % kBatches]; }
  Tensor step(const data::ImageBatch& batch) {
    return train_step(model_, sgd_, batch.images, batch.labels, loss_);
  }

 private:
  /// The largest of random numbers are a random choice. The weights themselves then return.
  void prune(const Architecture& net, int percent) {
    const TensorMap initial = nn::state_dict(model_);
    for (const nn::NamedParameter& item : nn::parameters(model_)) {
      assign(item.parameter, randn(item.parameter.shape()));
    }
    nn::prune(model_, percent / 100.0, {.except = net.never_pruned});
    nn::load_state_dict(model_, initial, {.apply_masks = true});
    model_(batches_[0].images);  // Shows each layer its input's size.
  }

  Model model_;
  nn::Sgd sgd_;
  Loss loss_;
  std::vector<data::ImageBatch> batches_;
  std::size_t taken_ = 0;
};

/// A pruned model and our own dense one take turns, so that the machine's drift cancels.
class Duel {
 public:
  Duel(const Architecture& net, int percent, Device device)
      : dense_(net, CnnTrainer::kUnpruned, device), pruned_(net, percent, device) {}

  void take_turns() { ratios_.push_back(dense_.time_a_step() / pruned_.time_a_step()); }

  Counters results() { return {{"speed_over_dense", median(ratios_)}}; }

 private:
  struct Side {
    Side(const Architecture& net, int percent, Device device) : trainer(net, percent, device) {
      warm_up();
    }
    void warm_up() { step(trainer.next_batch()).item(); }
    double time_a_step() {
      warm_up();  // The other side has had the caches.
      const auto start = std::chrono::steady_clock::now();
      step(trainer.next_batch()).item();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }

    CnnTrainer trainer;
    Compiled<std::function<Tensor(const data::ImageBatch&)>> step{
        [this](const data::ImageBatch& batch) { return trainer.step(batch); }, CompileOptions{}};
  };

  Side dense_, pruned_;
  std::vector<double> ratios_;
};

}  // namespace

void add_sparse_cnn_steps() {
  for (const Architecture& net : architectures()) {
    for (const int percent : {CnnTrainer::kUnpruned, 30, 10, 5, 2}) {
      add_step(percent == CnnTrainer::kUnpruned ? fmt::format("sparse/{}", net.name)
                                                : fmt::format("sparse/{}/d{}", net.name, percent),
               [=](Device device) { return std::make_shared<CnnTrainer>(net, percent, device); });
    }
    for (const int percent : {100, 70, 50, 40, 30, 20, 10, 5, 2, 1}) {
      for (const Device device : devices()) {
        add(fmt::format("density/{}/d{}/{}", net.name, percent, name_of(device)), [=] {
          const auto duel = std::make_shared<Duel>(net, percent, device);
          return Workload{.run = [duel] { duel->take_turns(); },
                          .counters = [duel] { return duel->results(); }};
        });
      }
    }
  }
}

}  // namespace bench
