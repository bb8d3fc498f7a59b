// Counts the graphs that are classified rightly, with the work shared among the ranks.
#include "evaluation.h"

#include <cmath>
#include <utility>

namespace examples::gin {

using namespace reprise;

Evaluator::Evaluator(const Samples& samples, const Options& options, Device device)
    : group_(options.run.group), graphs_(std::ssize(samples)) {
  const auto loading = own_part(options.loader.options_for(device), graphs_, group_);
  for (graph::GraphBatch& batch : data::Loader(samples, graph::Collate{}, loading)) {
    batches_.push_back(std::move(batch));
  }
}

double Evaluator::accuracy(const Gin& model) const {
  double right = 0;
  for (const graph::GraphBatch& batch : batches_) right += count_right(model, batch).item<double>();
  return graphs_ > 0 ? group_.all_reduce(right) / static_cast<double>(graphs_) : NAN;
}

}  // namespace examples::gin
