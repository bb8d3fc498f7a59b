// A task takes one tile through every link, with the very loops that the links would run alone, so
// fusing changes no bit. What passes between links stays in slots, in the first two cache levels.
#include "reprise/kernels/detail/elementwise_chain.h"

#include <algorithm>
#include <memory>

#include "cpu/elementwise_loops.h"
#include "cpu/elementwise_range.h"
#include "cpu/support.h"

namespace reprise::detail {
namespace {

using Chain = ElementwiseChain;

/// Long enough to repay a link's set-up, and short enough for a few slots to share L1.
constexpr std::int64_t kTile = 2048;

/// The extra line keeps slots out of each other's cache sets.
struct alignas(64) Slot {
  std::byte bytes[kTile * Chain::kWidestInSlot + 64];
};

struct Shaped {
  ElementwiseLayout layout;
  bool is_flat;  ///< No operand is a constant, or needs staging.
};

const View& operand(const Elementwise& kernel, int place) {
  return place == 0 ? static_cast<const View&>(kernel.y) : kernel.x[place - 1];
}

void run_link(const Chain::Link& link, const Shaped& shaped, Slot* slots, std::int64_t begin,
              std::int64_t end) {
  cpu::Substitutes places = {};
  for (int i = 0; i < std::ssize(places); ++i) {
    const View& view = operand(link.kernel, i);
    if (link.slots[i] != Chain::kInMemory) {
      places[i] = slots[link.slots[i]].bytes;
    } else if (shaped.is_flat && view.defined()) {
      places[i] = static_cast<std::byte*>(view.address) + begin * size_of(view.dtype);
    }
  }
  if (!shaped.is_flat) return cpu::run_range(link.kernel, shaped.layout, begin, end, places);
  const void* x[kMaxArguments] = {};
  std::copy(places.begin() + 1, places.end(), x);
  cpu::elementwise_loop(link.kernel.function).run(places[0], x, end - begin);
}

}  // namespace

kernels::Prepared prepare(const ElementwiseChain& chain, CpuStream& /*stream*/) {
  auto shapes = std::make_shared<std::vector<Shaped>>();
  for (const Chain::Link& link : chain.links) {
    const ElementwiseLayout layout = simplify(link.kernel);
    const auto is_flat = [&](const Strides& strides) {
      return is_contiguous(layout.shape, strides);
    };
    const int arity = cpu::elementwise_loop(link.kernel.function).arity;
    bool all_flat = is_flat(layout.y);
    for (int i = 0; i < arity; ++i) all_flat &= link.kernel.x[i].defined() && is_flat(layout.x[i]);
    shapes->push_back({layout, all_flat});
  }
  return {.state = std::move(shapes)};
}

void run(const ElementwiseChain& chain, CpuStream& stream) {
  const auto& shapes = *static_cast<const std::vector<Shaped>*>(stream.state);
  const std::int64_t grain = kTile * cpu::items_per_task(kTile * std::ssize(chain.links) / 2);
  const std::int64_t count = chain.links.front().kernel.y.numel();
  kernels::parallel_for(count, grain, [&](std::int64_t begin, std::int64_t end) {
    Slot slots[Chain::kSlots];
    for (; begin < end; begin += kTile) {
      for (std::size_t i = 0; i < shapes.size(); ++i) {
        run_link(chain.links[i], shapes[i], slots, begin, std::min(end, begin + kTile));
      }
    }
  });
}

}  // namespace reprise::detail
