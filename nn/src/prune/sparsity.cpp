// Chooses sparse or dense form for each pruned weight, and reports why.
#include "reprise/nn/sparsity.h"

#include <algorithm>
#include <ostream>

#include "prune/break_even.h"
#include "prune/pruning.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/nn/parameters.h"

namespace reprise::nn {
namespace {

using detail::Cell;
using detail::ConvGeometry;
using detail::TensorAccess;

/// The geometry that is assumed for a layer that has not run yet.
ConvGeometry typical_geometry(const Shape& weight) {
  constexpr std::int64_t kBatch = 32;
  constexpr std::int64_t kSide = 16;
  ConvGeometry g{.batch = kBatch, .in = weight[1], .out = weight[0]};
  if (weight.size() >= 3) {
    g.width = kSide;
    g.window.across = {.size = weight.back(), .padding = weight.back() / 2};
  }
  if (weight.size() == 4) {
    g.height = kSide;
    g.window.down = {.size = weight[2], .padding = weight[2] / 2};
  }
  return g;
}

/// What is known of one weight, whichever form it is in.
class Assessment {
 public:
  explicit Assessment(const NamedParameter& item)
      : cell_(*TensorAccess::cell(item.parameter)), seen_(cell_.use->seen()) {
    const Shape shape = item.parameter.shape();
    const auto pruning = detail::pruning_of(cell_);
    layer_ = {.name = item.name,
              .weights = shape.product(),
              .kept = pruning ? pruning->entries() : shape.product()};
    geometry_ = seen_.geometry.value_or(typical_geometry(shape));
    if (shape.size() > 4 || (seen_.as_tensor && !seen_.geometry)) {
      obstacle_ = "no op that reads it has a sparse kernel";
    } else if (geometry_.groups > 1 && cell_.value.device().is_cuda()) {
      obstacle_ = "grouped convolutions have no sparse kernel on a GPU";
    } else if (layer_.kept == 0 || geometry_.in_plane() == 0) {
      obstacle_ = layer_.kept == 0 ? "no weight is kept" : "its last input was empty";
    } else if (cell_.value.device().is_cpu()) {
      layer_.dense_cycles = detail::cpu::dense_step_cycles(geometry_);
      layer_.sparse_cycles = detail::cpu::sparse_step_cycles(geometry_, layer_.kept);
      layer_.break_even = detail::break_even_density(geometry_);
    }
    if (pruning == nullptr) obstacle_ = "not pruned";
  }

  bool should_be_sparse(const ToSparseOptions& options) const {
    // On a GPU the tuner can still choose the dense routine for a sparse layer.
    return obstacle_ == nullptr &&
           (options.always || !cell_.value.device().is_cpu() ||
            detail::kRequiredSparseGain * layer_.sparse_cycles < layer_.dense_cycles);
  }

  LayerSparsity describe() const {
    LayerSparsity layer = layer_;
    layer.is_sparse = detail::is_packed(cell_);
    layer.reason = obstacle_ != nullptr ? obstacle_ : reason(layer.is_sparse);
    return layer;
  }

 private:
  std::string reason(bool is_sparse) const {
    std::string text;
    if (!cell_.value.device().is_cpu()) {
      text = is_sparse ? fmt::format("the tuner chose {}", detail::tuned_kernel(cell_, geometry_))
                       : "not converted";
    } else {
      text =
          fmt::format("sparse is an estimated {:.2g} times as fast with {}; it pays below {:.0f} %",
                      layer_.dense_cycles / layer_.sparse_cycles, to_string(instruction_set()),
                      100 * layer_.break_even);
    }
    return seen_.geometry ? text : text + " (input size assumed: it has not run yet)";
  }

  const Cell& cell_;
  detail::ParameterUse::Seen seen_;
  LayerSparsity layer_;
  ConvGeometry geometry_;
  const char* obstacle_ = nullptr;
};

void set_form(const NamedParameter& item, bool packs) {
  Cell& cell = *TensorAccess::cell(item.parameter);
  if (detail::is_packed(cell) == packs) return;
  detail::replace_contents(cell, detail::contents_for(cell.value, detail::pruning_of(cell), packs));
}

}  // namespace

double LayerSparsity::density() const {
  return weights == 0 ? 1 : static_cast<double>(kept) / static_cast<double>(weights);
}

SparsityReport to_sparse(ModelRef model, const ToSparseOptions& options) {
  detail::refuse_in_compiled_step("to_sparse");
  SparsityReport report;
  for (const NamedParameter& item : parameters(model)) {
    if (item.parameter.shape().size() < 2) continue;
    const Assessment assessment(item);
    set_form(item, assessment.should_be_sparse(options));
    report.layers.push_back(assessment.describe());
  }
  return report;
}

void to_dense(ModelRef model) {
  detail::refuse_in_compiled_step("to_dense");
  for (const NamedParameter& item : parameters(model)) set_form(item, false);
}

SparsityReport sparsity_report(ConstModelRef model) {
  SparsityReport report;
  for (const NamedParameter& item : parameters(model)) {
    if (item.parameter.shape().size() >= 2) report.layers.push_back(Assessment(item).describe());
  }
  return report;
}

std::string to_string(const SparsityReport& report) {
  std::size_t width = std::string_view("layer").size();
  for (const LayerSparsity& layer : report.layers) width = std::max(width, layer.name.size());
  std::string text =
      fmt::format("{:{}}  {:>10}  {:>8}  {:6}  why\n", "layer", width, "kept", "density", "runs");
  for (const LayerSparsity& layer : report.layers) {
    text += fmt::format("{:{}}  {:10}  {:6.1f} %  {:6}  {}\n", layer.name, width, layer.kept,
                        100 * layer.density(), layer.is_sparse ? "sparse" : "dense", layer.reason);
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const SparsityReport& report) {
  return out << to_string(report);
}

}  // namespace reprise::nn
