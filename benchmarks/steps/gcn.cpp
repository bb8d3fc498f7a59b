#include <memory>
#include <vector>

#include "common/power_law_graph.h"
#include "gcn/model.h"
#include "gcn/support/dataset.h"
#include "steps/steps.h"

namespace bench {
namespace {

using namespace reprise;
using namespace examples::gcn;

/// A way to run a case: the example's defaults, or one of its flags.
struct Variant {
  const char* suffix;
  SparseAlgorithm algorithm = SparseAlgorithm::csr;
  bool uses_whole_graph = false;
};

struct Trainer {
  Trainer(const Task& task, const ModelOptions& options, double weight_decay, Variant variant,
          Device device)
      : model(options),
        batch(variant.uses_whole_graph ? whole_graph(task) : training_batch(task, model.depth())),
        adam(make_optimizer(model, 0.01, weight_decay)) {
    nn::move_to(batch, device);
    nn::move_to(model, device);
  }

  Tensor step() { return train_step(model, adam, batch); }

  Gcn model;
  Batch batch;
  nn::Adam adam;
};

/// Drawn row by row: the dense matrix would be most of this case's memory.
SparseMatrix binary_features(std::int64_t nodes, std::int64_t width, double density) {
  std::vector<std::int32_t> offsets = {0};
  std::vector<std::int32_t> columns;
  for (std::int64_t node = 0; node < nodes; ++node) {
    const std::vector<bool> is_set = (rand(width) < density).to_vector<bool>();
    for (std::int32_t column = 0; column < width; ++column) {
      if (is_set[column]) columns.push_back(column);
    }
    offsets.push_back(static_cast<std::int32_t>(columns.size()));
  }
  return SparseMatrix::from_csr(tensor(offsets), tensor(columns), ones(columns.size()),
                                {nodes, width});
}

auto cora_sized(std::int64_t hidden, Variant variant) {
  return [=](Device device) {
    constexpr std::int64_t kNodes = 2708;
    const Task task{.graph = power_law_graph(kNodes, 10'556),
                    .features = normalize_rows(binary_features(kNodes, 1433, 0.0127)),
                    .labels = randint(kNodes, 0, 7),
                    .train = arange(140)};
    const ModelOptions options{.widths = {1433, hidden, 7}, .algorithm = variant.algorithm};
    return std::make_shared<Trainer>(task, options, 5e-4, variant, device);
  };
}

auto large(Variant variant) {
  return [=](Device device) {
    constexpr std::int64_t kNodes = 169'343;
    const Task task{.graph = power_law_graph(kNodes, 2'300'000),
                    .features = randn({kNodes, 128}),
                    .labels = randint(kNodes, 0, 40),
                    .train = arange(90'941)};
    const ModelOptions options{
        .widths = {128, 256, 256, 40}, .input_dropout = 0, .algorithm = variant.algorithm};
    return std::make_shared<Trainer>(task, options, 0, variant, device);
  };
}

}  // namespace

void add_gcn_steps() {
  for (const Variant variant : {Variant{""}, Variant{"/scatter", SparseAlgorithm::scatter},
                                Variant{.suffix = "/whole", .uses_whole_graph = true}}) {
    add_step(std::string("gcn/h16") + variant.suffix, cora_sized(16, variant));
    add_step(std::string("gcn/h256") + variant.suffix, cora_sized(256, variant));
    // With half of its nodes labelled, this one takes the whole graph anyway.
    if (!variant.uses_whole_graph)
      add_step(std::string("gcn/large") + variant.suffix, large(variant));
  }
}

}  // namespace bench
