// Peephole fusion. Each rule joins two launches, and what it makes may be joined with the next:
//
//   Gemm, ReLU                                           Gemm with its activation
//   Conv, batch norm by given statistics, add, clamp     FusedConv
//   BatchNorm, add, ReLU                                 BatchNorm with its residual and activation
//   ReLU's gradient, BatchNormGradient                   BatchNormGradient with its activation
//
// Those are the CPU's. On a GPU a product's tuned algorithm, and so its bits, would change with its
// activation. Its rules are:
//
//   dropout, add, LayerNorm                              ResidualLayerNorm
//   LayerNormGradient, dropout                           LayerNormGradient with both results
#include "compile/epilogues.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "compile/draft.h"
#include "profile/modules.h"
#include "reprise/kernels/detail/batch_norm.h"
#include "reprise/kernels/detail/conv.h"
#include "reprise/kernels/detail/functions.h"
#include "reprise/kernels/detail/gemm.h"
#include "reprise/kernels/detail/layer_norm.h"
#include "reprise/kernels/detail/random.h"

namespace reprise::detail {
namespace {

/// Whether the tensors of an element-wise launch are all one flat array, in step with each other.
bool is_flat_map(const Elementwise& map) {
  const ElementwiseLayout layout = simplify(map);
  if (layout.shape.size() != 1 || layout.y[0] != 1) return false;
  for (int i = 0; i < kMaxArguments; ++i) {
    if (map.x[i].defined() && layout.x[i][0] != 1) return false;
  }
  return true;
}

/// For views that leave no gaps.
bool are_same_memory(const View& a, const View& b) {
  return a.defined() && b.defined() && Draft::buffer_of(a) == Draft::buffer_of(b) &&
         Draft::operand_of(a).offset == Draft::operand_of(b).offset && a.numel() == b.numel();
}

class Peephole {
 public:
  Peephole(const Trace& trace, std::span<const Trace::Launch* const> launches,
           std::deque<Trace::Launch>& fused)
      : trace_(trace), fused_(fused), uses_(trace.buffers.size()) {
    for (const Trace::Launch* launch : launches) {
      for (const Trace::Operand& operand : launch->operands) {
        if (operand.buffer != Trace::kNoBuffer) ++uses_[operand.buffer];
      }
    }
  }

  void add(const Trace::Launch* launch) {
    if (trace_.has_varying_number(*launch)) return order.push_back(launch);
    while (!order.empty() && !trace_.has_varying_number(*order.back())) {
      const Trace::Launch* joined = join(*launch);
      if (joined == nullptr) break;
      order.pop_back();
      launch = joined;
    }
    order.push_back(launch);
  }

  std::vector<const Trace::Launch*> order;

 private:
  bool is_temporary(const View& view) const {
    return view.defined() && trace_.buffers[Draft::buffer_of(view)].origin == Origin::temporary;
  }

  /// Whether a tensor has this many uses as an operand, and none after the step.
  bool has_uses(const View& view, int count) const {
    const int buffer = Draft::buffer_of(view);
    return is_temporary(view) && !trace_.buffers[buffer].is_kept && uses_[buffer] == count;
  }

  bool feeds_only(const View& result, const View& operand) const {
    return are_same_memory(result, operand) && has_uses(result, 2);
  }

  /// Whether the last launch could write `result` without harm to anything that it uses.
  bool is_new_to_last(const View& result) const {
    return is_temporary(result) &&
           std::ranges::count(order.back()->operands, Draft::buffer_of(result),
                              &Trace::Operand::buffer) == 0;
  }

  /// The operand of `map` that alone reads `result`, or -1.
  int place_in(const Elementwise* map, const View& result, int tensors) const {
    if (map == nullptr || !is_flat_map(*map) || !is_new_to_last(map->y)) return -1;
    int place = -1;
    for (int i = 0; i < kMaxArguments; ++i) {
      if (map->x[i].defined() != (i < tensors) ||
          Draft::buffer_of(map->x[i]) == Draft::buffer_of(map->y))
        return -1;
      if (feeds_only(result, map->x[i])) place = i;
    }
    return place;
  }

  bool take_relu(const Draft& next, Out& result, Activation& activation) const {
    const Elementwise* relu = next.as_map<fn::Relu>();
    if (activation != Activation::none || place_in(relu, result, 1) < 0) return false;
    activation = Activation::relu;
    result = relocated<Out>(result, relu->y);
    return true;
  }

  bool take_residual(const Draft& next, Out& result, In& residual) const {
    const Elementwise* add = next.as_map<fn::Add<float>>();
    const int place = place_in(add, result, 2);
    if (residual.defined() || place < 0) return false;
    residual = relocated<In>(result, add->x[1 - place]);
    result = relocated<Out>(result, add->y);
    return true;
  }

  bool take_norm(const Draft& next, FusedConv& conv) const {
    const BatchNorm* norm = next.as<BatchNorm>();
    Out& y = conv.conv.y;
    if (norm == nullptr || conv.mean.defined() || conv.residual.defined() ||
        !norm->given_mean.defined() || norm->layer.valid_rows.defined() ||
        norm->layer.outer() != 1 || norm->layer.channels() != y.shape[1] ||
        !feeds_only(y, norm->layer.x) || !has_uses(norm->mean, 1) || !has_uses(norm->scale, 1) ||
        !is_new_to_last(norm->y)) {
      return false;
    }
    conv.mean = norm->given_mean;
    conv.variance = norm->given_variance;
    conv.weight = norm->layer.weight;
    conv.bias = norm->layer.bias;
    conv.eps = norm->eps;
    conv.residual = norm->residual;
    if (norm->layer.activation == Activation::relu) conv.low = 0;
    y = relocated<Out>(y, norm->y);
    return true;
  }

  bool take_epilogue(const Draft& next, FusedConv& conv) const {
    Out& y = conv.conv.y;
    if (conv.low != -math::kInfinity || conv.high != math::kInfinity) return false;
    if (take_norm(next, conv) || take_residual(next, y, conv.residual)) return true;
    if (Activation none = Activation::none; take_relu(next, y, none)) {
      conv.low = 0;
      return true;
    }
    const Elementwise* clamp = next.as_map<fn::Clamp>();
    if (place_in(clamp, y, 1) < 0) return false;
    conv.low = clamp->constant[1].as<float>();
    conv.high = clamp->constant[2].as<float>();
    y = relocated<Out>(y, clamp->y);
    return true;
  }

  bool take_dropout(const Draft& last, const Draft& next) const {
    auto* norm = last.as<LayerNormGradient>();
    const Dropout* dropout = next.as<Dropout>();
    if (norm == nullptr || dropout == nullptr || norm->dropped.defined() ||
        dropout->activation != Activation::none || !are_same_memory(norm->dx, dropout->x) ||
        !is_new_to_last(dropout->y)) {
      return false;
    }
    norm->dropped = dropout->y;
    norm->dropout = dropout->rule;
    return true;
  }

  /// Changes `next`, a layer norm, to make its own input.
  bool take_input(const Draft& last, Draft& next) const {
    if (const auto* norm = next.as<LayerNorm>()) {
      const Elementwise* add = last.as_map<fn::Add<float>>();
      if (add == nullptr || !is_flat_map(*add) || !are_same_memory(add->y, norm->x)) return false;
      const auto is_term = [&](const In& x) {
        return x.defined() && Draft::buffer_of(x) != Draft::buffer_of(add->y);
      };
      if (!is_temporary(add->y) || !is_term(add->x[0]) || !is_term(add->x[1])) return false;
      ResidualLayerNorm fused{.norm = *norm,
                              .sum = relocated<Out>(norm->x, add->y),
                              .residual = relocated<In>(norm->x, add->x[1])};
      fused.norm.x = relocated<In>(norm->x, add->x[0]);
      next.become(fused);
      return true;
    }
    auto* fused = next.as<ResidualLayerNorm>();
    const Dropout* dropout = last.as<Dropout>();
    if (fused == nullptr || dropout == nullptr || fused->dropout.drops() ||
        dropout->activation != Activation::none) {
      return false;
    }
    if (feeds_only(dropout->y, fused->residual)) std::swap(fused->norm.x, fused->residual);
    if (!feeds_only(dropout->y, fused->norm.x)) return false;
    fused->norm.x = relocated<In>(fused->norm.x, dropout->x);
    fused->dropout = dropout->rule;
    return true;
  }

  /// Changes `last` to do the work of `next` too.
  bool take_next(Draft& last, const Draft& next) const {
    if (auto* gemm = last.as<Gemm>()) return take_relu(next, gemm->c, gemm->activation);
    if (auto* norm = last.as<BatchNorm>()) {
      return norm->layer.activation == Activation::none && !norm->layer.valid_rows.defined() &&
             (take_residual(next, norm->y, norm->residual) ||
              take_relu(next, norm->y, norm->layer.activation));
    }
    if (auto* conv = last.as<Conv>()) {
      return take_relu(next, conv->y, conv->activation) ||
             take_epilogue(next, last.become(FusedConv{.conv = *conv}));
    }
    auto* conv = last.as<FusedConv>();
    return conv != nullptr && take_epilogue(next, *conv);
  }

  /// Changes `next` to do the work of `last` too.
  static bool take_last(const Draft& last, Draft& next) {
    const Elementwise* mask = last.as_map<fn::Relu::Gradient>();
    auto* norm = next.as<BatchNormGradient>();
    if (mask == nullptr || norm == nullptr || !is_flat_map(*mask) || !mask->x[0].defined() ||
        !are_same_memory(mask->y, norm->dy) || norm->layer.activation != Activation::none ||
        norm->dresidual.defined() || norm->layer.valid_rows.defined()) {
      return false;
    }
    // Unless dx overwrites the masked gradient, a residual connection still wants that.
    if (!are_same_memory(norm->dx, norm->dy)) norm->dresidual = relocated<Out>(norm->dy, mask->y);
    norm->layer.activation = Activation::relu;
    norm->y = relocated<In>(norm->dy, mask->x[1]);
    norm->dy = relocated<In>(norm->dy, mask->x[0]);
    return true;
  }

  /// One launch for the last and this one, or null.
  const Trace::Launch* join(const Trace::Launch& launch) {
    const Trace::Launch& before = *order.back();
    if (before.site.backward != launch.site.backward) return nullptr;
    Draft last(before);
    Draft next(launch);
    const bool is_cpu = trace_.target().is_cpu();
    Draft* joined = (is_cpu ? take_next(last, next) : take_dropout(last, next)) ? &last
                    : (is_cpu ? take_last(last, next) : take_input(last, next)) ? &next
                                                                                : nullptr;
    if (joined == nullptr) return nullptr;
    LaunchSite site = joined == &last ? before.site : launch.site;
    site.op = intern(fmt::format("{}+{}", before.site.op, launch.site.op));
    return &fused_.emplace_back(std::move(*joined).finish(site, before.position, trace_.target()));
  }

  const Trace& trace_;
  std::deque<Trace::Launch>& fused_;
  std::vector<int> uses_;  // By buffer, before any fusion.
};

}  // namespace

std::vector<const Trace::Launch*> fuse_epilogues(const Trace& trace,
                                                 std::span<const Trace::Launch* const> launches,
                                                 std::deque<Trace::Launch>& fused) {
  Peephole peephole(trace, launches, fused);
  for (const Trace::Launch* launch : launches) peephole.add(launch);
  return std::move(peephole.order);
}

}  // namespace reprise::detail
