// Loop fusion of element-wise kernels on the CPU.
//
// A task takes one tile through every link, with the very loops that the links would run alone, so
// fusing changes no bit. What passes between links stays in slots, in the first two cache levels.
#include "reprise/kernels/detail/elementwise_chain.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "cpu/elementwise/chain_parts.h"
#include "cpu/elementwise/elementwise_loops.h"
#include "cpu/elementwise/elementwise_range.h"
#include "cpu/runtime/support.h"

namespace reprise::detail {
namespace {

using Chain = ElementwiseChain;

/// Long enough to repay a link's set-up, and short enough for a few slots to share L1.
constexpr std::int64_t kChainTile = 1024;
constexpr int kPlaces = 1 + kMaxArguments;

/// The extra line keeps slots out of each other's cache sets.
struct alignas(cpu::kCacheLine) Slot {
  std::byte bytes[kChainTile * Chain::kWidestInSlot + cpu::kCacheLine];
};

struct alignas(cpu::kCacheLine) ConstantTile {
  std::byte bytes[kChainTile * sizeof(std::int64_t)];
};

/// The arrays are of y, and then of each x.
struct PreparedLink {
  ElementwiseLayout layout;
  std::array<bool, kPlaces> is_flat = {};
  std::array<std::unique_ptr<ConstantTile>, kPlaces> constants;
  bool needs_staging = false;
};

const View& operand(const Elementwise& kernel, int place) {
  return place == 0 ? static_cast<const View&>(kernel.y) : kernel.x[place - 1];
}

std::unique_ptr<ConstantTile> tile_of(Scalar value, DType dtype) {
  auto tile = std::make_unique<ConstantTile>();
  with_element_type(dtype, [&]<class T>(T) {
    std::fill_n(reinterpret_cast<T*>(tile->bytes), kChainTile, value.as<T>());
  });
  return tile;
}

PreparedLink prepare_link(const Elementwise& kernel) {
  const cpu::ElementwiseLoop& loop = cpu::elementwise_loop(kernel.function);
  PreparedLink link{.layout = simplify(kernel), .needs_staging = kernel.has_bf16()};
  for (int i = 0; i <= loop.arity; ++i) {
    if (operand(kernel, i).defined()) {
      link.is_flat[i] =
          is_contiguous(link.layout.shape, i == 0 ? link.layout.y : link.layout.x[i - 1]);
      link.needs_staging |= !link.is_flat[i];
    } else {
      link.constants[i] = tile_of(kernel.constant[i - 1], loop.argument_types[i - 1]);
    }
  }
  return link;
}

/// The flat tensors that a chain has in memory. A link's visit to one is too short for the hardware
/// prefetcher, so each link fetches a share of their next tile into L2 behind its arithmetic.
class Lookahead {
 public:
  Lookahead(const Chain& chain, std::span<const PreparedLink> links)
      : share_(ceil_div(kChainTile, kStep * std::ssize(links)) * kStep) {
    if (chain.links.front().kernel.y.numel() <= kChainTile) return;
    for (std::size_t link = 0; link < links.size(); ++link) {
      for (int i = 0; i < kPlaces; ++i) {
        if (links[link].is_flat[i] && chain.links[link].slots[i] == Chain::kInMemory) {
          follow(operand(chain.links[link].kernel, i));
        }
      }
    }
  }

  /// It must be inlined: GCC drops a call to a function that only prefetches.
  [[gnu::always_inline]] void fetch_share(std::int64_t tile_begin, std::int64_t tile_end,
                                          std::int64_t link) const {
    const std::int64_t begin = tile_begin + link * share_;
    const std::int64_t end = std::min(begin + share_, tile_end);
    for (std::int64_t at = begin; at < end; at += kStep) {
      for (const float* tensor : followed()) __builtin_prefetch(tensor + at, 0, 2);
    }
  }

 private:
  static constexpr std::int64_t kStep = cpu::kCacheLine / sizeof(float);

  std::span<const float* const> followed() const { return {tensors_.data(), size_}; }

  void follow(const View& view) {
    if (view.dtype != DType::float32 || size_ == tensors_.size()) return;
    const auto* tensor = static_cast<const float*>(view.address);
    if (std::ranges::count(followed(), tensor) == 0) tensors_[size_++] = tensor;
  }

  std::int64_t share_;
  std::array<const float*, 16> tensors_ = {};
  std::size_t size_ = 0;
};

void run_link(const Chain::Link& link, const PreparedLink& prepared, Slot* slots, float* summed,
              std::int64_t begin, std::int64_t end) {
  cpu::Substitutes places = {};
  for (int i = 0; i < kPlaces; ++i) {
    const View& view = operand(link.kernel, i);
    if (link.slots[i] == Chain::kSummed) {
      places[i] = reinterpret_cast<std::byte*>(summed);
    } else if (link.slots[i] != Chain::kInMemory) {
      places[i] = slots[link.slots[i]].bytes;
    } else if (prepared.constants[i]) {
      places[i] = prepared.constants[i]->bytes;
    } else if (prepared.is_flat[i]) {
      places[i] = static_cast<std::byte*>(view.address) + begin * size_of(view.dtype);
    }
  }
  if (link.dropout.drops()) {
    return cpu::drop_range(reinterpret_cast<float*>(places[0]), reinterpret_cast<float*>(places[1]),
                           link.dropout, link.activation, begin, end);
  }
  if (prepared.needs_staging) {
    return cpu::run_range(link.kernel, prepared.layout, begin, end, places);
  }
  const void* x[kMaxArguments] = {};
  std::copy(places.begin() + 1, places.end(), x);
  cpu::elementwise_loop(link.kernel.function).run(places[0], x, end - begin);
}

}  // namespace

kernels::Prepared prepare(const ElementwiseChain& chain, CpuStream& /*stream*/) {
  auto links = std::make_shared<std::vector<PreparedLink>>();
  for (const Chain::Link& link : chain.links) links->push_back(prepare_link(link.kernel));
  return {.state = std::move(links)};
}

void cpu::run_part(const ElementwiseChain& chain, const void* state, ChainPart part) {
  const auto& links = *static_cast<const std::vector<PreparedLink>*>(state);
  const Lookahead lookahead(chain, links);
  const std::int64_t count = chain.links.front().kernel.y.numel();
  if (part.columns == part.stride) part.columns *= std::exchange(part.rows, 1);
  const bool is_one_run = part.rows == 1;
  Slot slots[Chain::kSlots];
  for (; part.rows > 0; --part.rows, part.first += part.stride) {
    for (std::int64_t done = 0; done < part.columns; done += kChainTile) {
      const std::int64_t begin = part.first + done;
      const std::int64_t length = std::min(kChainTile, part.columns - done);
      const std::int64_t next = begin + (is_one_run ? length : part.stride);
      const std::int64_t next_end = std::min(count, next + (is_one_run ? kChainTile : length));
      float* summed = part.summed != nullptr ? part.summed + done : nullptr;
      for (std::int64_t i = 0; i < std::ssize(links); ++i) {
        lookahead.fetch_share(next, next_end, i);
        run_link(chain.links[i], links[i], slots, summed, begin, begin + length);
      }
    }
  }
}

void run(const ElementwiseChain& chain, CpuStream& stream) {
  const std::int64_t grain =
      kChainTile * cpu::items_per_task(kChainTile * std::ssize(chain.links) / 2);
  const std::int64_t count = chain.links.front().kernel.y.numel();
  kernels::parallel_for(count, grain, [&](std::int64_t begin, std::int64_t end) {
    cpu::run_part(chain, stream.state, {.first = begin, .columns = end - begin});
  });
}

}  // namespace reprise::detail
