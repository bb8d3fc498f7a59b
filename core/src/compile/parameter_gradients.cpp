// See parameter_gradients.h.
#include "compile/parameter_gradients.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "compile/draft.h"
#include "reprise/kernels/detail/functions.h"
#include "reprise/kernels/detail/update.h"

namespace reprise::detail {
namespace {

/// What the launch reads, as [out, in, taps], if it only copies a channels-last filter to a
/// contiguous one.
std::optional<View> filter_copied_by(const Trace::Launch& launch) {
  const auto* copy = kernel_of<Elementwise>(launch);
  if (copy == nullptr || copy->function != fn::id<fn::Cast<float, float>> || copy->has_bf16() ||
      !copy->x[0].defined() || copy->y.numel() > std::numeric_limits<std::int32_t>::max()) {
    return {};
  }
  const ElementwiseLayout layout = simplify(*copy);
  const Shape& shape = layout.shape;
  if (shape.size() != 3 || shape[2] > UpdateSlot::kMostTaps || !is_contiguous(shape, layout.y) ||
      layout.x[0] != Strides{shape[1] * shape[2], 1, shape[1]}) {
    return {};
  }
  View filter = copy->x[0];
  filter.shape = shape;
  filter.strides = layout.x[0];
  return filter;
}

}  // namespace

std::vector<const Trace::Launch*> update_from_filters(
    const Trace& trace, std::span<const Trace::Launch* const> launches,
    std::deque<Trace::Launch>& rewritten) {
  std::vector<std::vector<std::size_t>> users(trace.buffers.size());
  for (std::size_t i = 0; i < launches.size(); ++i) {
    for (const Trace::Operand& operand : launches[i]->operands) {
      if (operand.buffer != Trace::kNoBuffer) users[operand.buffer].push_back(i);
    }
  }
  // Written by one launch and read by one.
  const auto is_handed_on = [&](const Trace::Operand& operand) {
    const Trace::Buffer& buffer = trace.buffers[operand.buffer];
    return buffer.origin == Origin::temporary && !buffer.is_kept &&
           users[operand.buffer].size() == 2 && std::cmp_equal(operand.view->bytes(), buffer.bytes);
  };

  std::vector<const Trace::Launch*> order(launches.begin(), launches.end());
  for (const Trace::Launch*& launch : order) {
    if (kernel_of<Update>(*launch) == nullptr) continue;
    Trace::Launch& update = rewritten.emplace_back(launch->clone());
    launch = &update;
    for (const UpdateSlot& slot : kernel_of<Update>(update)->slots) {
      if (!slot.gradient.defined() || !slot.weight.is_contiguous()) continue;
      Trace::Operand& gradient = *std::ranges::find(
          update.operands, static_cast<const View*>(&slot.gradient), &Trace::Operand::view);
      if (!is_handed_on(gradient)) continue;
      const std::size_t writer = users[gradient.buffer][0];
      const std::vector<Trace::Operand>& copied = launches[writer]->operands;
      const std::optional<View> filter = filter_copied_by(*launches[writer]);
      if (!filter || !is_handed_on(copied[0]) || !is_handed_on(copied[1]) ||
          users[copied[1].buffer][1] != writer) {
        continue;
      }
      *gradient.view = *filter;
      gradient.buffer = copied[1].buffer;
      order[writer] = nullptr;
    }
  }
  std::erase(order, nullptr);
  return order;
}

std::vector<const Trace::Launch*> split_off_row_sums(const Trace& trace,
                                                     std::span<const Trace::Launch* const> launches,
                                                     std::deque<Trace::Launch>& rewritten) {
  const auto sums_apart = [&](const Trace::Launch& launch) {
    if constexpr (kWithCuda) {
      const Gemm* gemm = kernel_of<Gemm>(launch);
      return gemm != nullptr && gemm->row_sums.defined() && !trace.has_varying_number(launch) &&
             cuda::sums_rows_apart(launch.prepared);
    }
    return false;
  };
  std::vector<const Trace::Launch*> order;
  for (const Trace::Launch* launch : launches) {
    if (!sums_apart(*launch)) {
      order.push_back(launch);
      continue;
    }
    // The product keeps the kernel that was chosen for both, and so its bits.
    Trace::Launch& product = rewritten.emplace_back(launch->clone());
    *product.operands.back().view = {};
    product.operands.back().buffer = Trace::kNoBuffer;
    Draft sum(*launch);
    sum.become(sum.as<Gemm>()->sum_of_rows());
    order.push_back(&product);
    order.push_back(&rewritten.emplace_back(
        std::move(sum).finish(launch->site, launch->position, trace.target())));
  }
  return order;
}

}  // namespace reprise::detail
