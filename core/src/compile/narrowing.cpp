// Precision demotion, without loss. A temporary becomes bfloat16 if each value in it is rounded to
// that anyway: by the kernel that writes it, or by all that read it. Kernels that round by a copy
// share one copy of any other tensor, such as a weight. That copy is a launch of its own, which
// fusion and batching can then absorb.
#include "compile/narrowing.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "compile/chain_launch.h"
#include "compile/dependence.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail {
namespace {

constexpr int kCopy = fn::id<fn::Cast<float, float>>;
constexpr std::ptrdiff_t kFloatBytes = sizeof(float), kBf16Bytes = sizeof(BFloat16);

/// For each operand of a launch, how it is rounded. Nothing if it cannot change to bfloat16.
using Roundings = std::vector<std::optional<Rounding>>;

Roundings roundings_of(const Trace& trace, const Trace::Launch& launch) {
  Roundings roundings(launch.operands.size());
  if (trace.has_varying_number(launch)) return roundings;
  for (const auto& [view, rounding] : launch.kernel->narrowable()) {
    const auto operand = std::ranges::find(launch.operands, view, &Trace::Operand::view);
    if (operand->buffer != Trace::kNoBuffer && view->dtype == DType::float32)
      roundings[operand - launch.operands.begin()] = rounding;
  }
  return roundings;
}

/// Points a float32 operand at a bfloat16 buffer. Until a plan is bound, an address only tells the
/// alignment.
void point_at(Trace::Operand& operand, int buffer, std::ptrdiff_t offset) {
  alignas(kBufferAlignment) static std::byte anywhere[kBufferAlignment];
  operand.buffer = buffer;
  operand.offset = offset;
  operand.view->dtype = DType::bfloat16;
  operand.view->address = anywhere + offset % std::ssize(anywhere);
}

class Narrower {
 public:
  Narrower(Trace& trace, std::span<const Trace::Launch* const> launches,
           std::deque<Trace::Launch>& rewritten)
      : trace_(trace), launches_(launches), rewritten_(rewritten), facts_(trace.buffers.size()) {
    for (std::size_t i = 0; i < launches.size(); ++i) {
      survey(*launches[i], roundings_.emplace_back(roundings_of(trace, *launches[i])), i);
    }
  }

  std::vector<const Trace::Launch*> run() {
    for (std::size_t i = 0; i < facts_.size(); ++i) {
      const Trace::Buffer& buffer = trace_.buffers[i];
      Facts& facts = facts_[i];
      facts.is_private = buffer.origin == Origin::temporary && !buffer.is_kept;
      facts.narrows = facts.narrows && facts.is_ever_rounded && facts.is_private;
      facts.name = facts.narrows ? add_buffer(buffer.bytes / kFloatBytes) : static_cast<int>(i);
    }
    for (std::size_t i = 0; i < launches_.size(); ++i) add(i);
    return std::move(order_);
  }

 private:
  /// What is known of a buffer.
  struct Facts {
    bool narrows = true;
    bool is_ever_rounded = false;
    bool is_rounded = true;  ///< During the survey: all that has been written and still stands.
    bool is_private = false;
    int writes = 0;
    std::size_t last_write = 0;
    int name = 0;                        ///< The buffer that takes its place.
    const LaunchSite* writer = nullptr;  ///< The latest of the launches that have been added.
  };

  struct Copy {
    Trace::Operand of;
    int buffer;
  };

  bool covers_buffer(const Trace::Operand& operand) const {
    return std::cmp_equal(operand.view->bytes(), trace_.buffers[operand.buffer].bytes);
  }

  void survey(const Trace::Launch& launch, const Roundings& roundings, std::size_t position) {
    // What a launch reads comes first, since it may work in place.
    for (const bool writes : {false, true}) {
      for (std::size_t i = 0; i < roundings.size(); ++i) {
        const Trace::Operand& operand = launch.operands[i];
        if (operand.buffer == Trace::kNoBuffer || writes != (operand.access != Access::read))
          continue;
        Facts& facts = facts_[operand.buffer];
        const bool rounds = roundings[i].value_or(Rounding::never) != Rounding::never;
        facts.narrows = facts.narrows && roundings[i] && (writes || rounds || facts.is_rounded);
        facts.is_ever_rounded = facts.is_ever_rounded || rounds;
        if (!writes) continue;
        facts.is_rounded = rounds && (facts.is_rounded || covers_buffer(operand));
        ++facts.writes;
        facts.last_write = position;
      }
    }
  }

  int add_buffer(std::size_t elements) {
    trace_.buffers.push_back({.bytes = elements * kBf16Bytes, .is_written = true});
    return static_cast<int>(trace_.buffers.size() - 1);
  }

  /// Whether the launch copies a whole tensor to bfloat16 that is now stored so, and both stay as
  /// they are from here on.
  bool is_idle_copy(std::size_t position) const {
    const Trace::Launch& launch = *launches_[position];
    const auto* map = kernel_of<Elementwise>(launch);
    if (map == nullptr || map->function != kCopy || map->y.dtype != DType::bfloat16 ||
        !map->x[0].defined() || map->x[0].strides != map->y.strides) {
      return false;
    }
    const Trace::Operand &y = launch.operands[0], &x = launch.operands[1];
    const Facts &to = facts_[y.buffer], &from = facts_[x.buffer];
    return from.narrows && from.last_write < position && to.is_private && to.writes == 1 &&
           covers_buffer(y) && covers_buffer(x);
  }

  /// The buffer with a rounded copy of an operand that leaves no gaps.
  int copy_of(const Trace::Operand& operand, const Trace::Launch& reader) {
    const std::int64_t count = operand.view->numel();
    const auto known = std::ranges::find_if(copies_, [&](const Copy& copy) {
      return copy.of.buffer == operand.buffer && copy.of.offset == operand.offset &&
             copy.of.view->numel() == count;
    });
    if (known != copies_.end()) return known->buffer;

    View flat = *operand.view;
    flat.shape = {count};
    flat.strides = {1};
    auto cast = std::make_unique<KernelOf<Elementwise>>(Elementwise{kCopy, {flat}, {In{flat}}});
    Elementwise& kernel = cast->get();
    // A chain takes in only what belongs to its own pass and module.
    const Facts& source = facts_[operand.buffer];
    Trace::Launch& launch = rewritten_.emplace_back();
    launch.site = source.is_private && source.writer != nullptr ? *source.writer : reader.site;
    launch.kernel = std::move(cast);
    launch.operands = {
        {operand.name, &kernel.y, Access::write, 0, 0},
        {operand.name, kernel.x.data(), Access::read, operand.buffer, operand.offset}};
    launch.position = reader.position;
    point_at(launch.operands[0], add_buffer(count), 0);
    order_.push_back(&launch);
    return copies_.emplace_back(Copy{launch.operands[1], launch.operands[0].buffer}).buffer;
  }

  void add(std::size_t position) {
    const Trace::Launch& original = *launches_[position];
    if (is_idle_copy(position)) {
      facts_[original.operands[0].buffer].name = facts_[original.operands[1].buffer].name;
      return;
    }
    Trace::Launch* changed = nullptr;
    for (std::size_t i = 0; i < original.operands.size(); ++i) {
      const Trace::Operand& operand = original.operands[i];
      if (operand.buffer == Trace::kNoBuffer) continue;
      const Facts& facts = facts_[operand.buffer];
      const bool wants_copy =
          roundings_[position][i] == Rounding::by_copy && operand.access == Access::read;
      if (facts.name == operand.buffer && !wants_copy) continue;
      if (changed == nullptr) changed = &rewritten_.emplace_back(original.clone());
      if (facts.narrows) {
        point_at(changed->operands[i], facts.name, operand.offset / kFloatBytes * kBf16Bytes);
      } else if (wants_copy) {
        point_at(changed->operands[i], copy_of(operand, original), 0);
      } else {
        changed->operands[i].buffer = facts.name;
      }
    }
    if (changed != nullptr) prepare_for(trace_.target(), *changed);
    order_.push_back(changed != nullptr ? changed : &original);

    std::erase_if(copies_, [&](const Copy& copy) { return overwrites(trace_, original, copy.of); });
    for (const Trace::Operand& operand : original.operands) {
      if (operand.buffer != Trace::kNoBuffer && operand.access != Access::read)
        facts_[operand.buffer].writer = &original.site;
    }
  }

  Trace& trace_;
  std::span<const Trace::Launch* const> launches_;
  std::deque<Trace::Launch>& rewritten_;
  std::vector<Facts> facts_;          // By buffer, as recorded.
  std::vector<Roundings> roundings_;  // By launch.
  std::vector<Copy> copies_;          // Those that are still true.
  std::vector<const Trace::Launch*> order_;
};

}  // namespace

std::vector<const Trace::Launch*> narrow_tensors(Trace& trace,
                                                 std::span<const Trace::Launch* const> launches,
                                                 std::deque<Trace::Launch>& rewritten) {
  return Narrower(trace, launches, rewritten).run();
}

}  // namespace reprise::detail
