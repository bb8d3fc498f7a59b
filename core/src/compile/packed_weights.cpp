// Keeps packed weights until a write to them is noticed. See packed_weights.h.
#include "compile/packed_weights.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "reprise/kernels/error.h"
#include "tensor/allocator.h"

namespace reprise::detail {
namespace {

/// The kernel's name, and words for the packing and for each weight's memory and layout.
using PackingKey = std::pair<std::string_view, std::vector<std::int64_t>>;

struct Packings {
  ForkSafeMutex mutex;
  std::map<PackingKey, std::weak_ptr<PackedWeights>> by_key;
};

}  // namespace

std::shared_ptr<PackedWeights> PackedWeights::of(const Trace& trace, const Trace::Launch& launch,
                                                 const Bindings& bindings) {
  const kernels::Packing& packing = launch.prepared.packing;
  if (packing.floats == 0 || trace.has_varying_number(launch)) return nullptr;
  auto fresh = std::make_shared<PackedWeights>();
  PackingKey key{launch.kernel->name(), {packing.floats, packing.form}};
  for (const kernels::View* view : launch.kernel->packed_operands()) {
    const Trace::Operand& operand =
        *std::ranges::find(launch.operands, view, &Trace::Operand::view);
    const Trace::Buffer& buffer = trace.buffers[operand.buffer];
    if (buffer.origin != Origin::captured || buffer.moves || buffer.is_written) return nullptr;
    const Storage* storage = bindings.buffers[operand.buffer].storage.get();
    // Another library may write to its own memory at any time.
    if (storage->owner.get() != nullptr || is_adopted(*storage)) return nullptr;
    fresh->weights_.push_back(storage);
    std::vector<std::int64_t>& words = key.second;
    words.push_back(static_cast<std::int64_t>(storage->created));
    words.push_back(buffer.anchor + buffer.start + operand.offset - storage->data);
    words.insert(words.end(), view->shape.begin(), view->shape.end());
    words.insert(words.end(), view->strides.begin(), view->strides.end());
  }
  fresh->changed_ = next_tick();

  static Packings& packings = *new Packings;  // Never destroyed, since a plan may be static too.
  const std::scoped_lock lock(packings.mutex);
  std::weak_ptr<PackedWeights>& known = packings.by_key[key];
  if (std::shared_ptr<PackedWeights> shared = known.lock()) return shared;
  known = fresh;
  std::erase_if(packings.by_key, [](const auto& entry) { return entry.second.expired(); });
  return fresh;
}

StorageRef PackedWeights::get(const Trace::Launch& launch) try {
  const std::scoped_lock lock(mutex_);
  const auto may_differ = [&](const Storage* weight) {
    return weight->is_exposed() || weight->written.load(std::memory_order_relaxed) > changed_;
  };
  if (std::ranges::any_of(weights_, may_differ)) {
    changed_ = next_tick();
    memory_ = {};
  } else if (memory_.get() == nullptr) {
    StorageRef memory =
        allocate_storage("compile", launch.prepared.packing.floats * sizeof(float), Device::cpu());
    launch.kernel->pack_into(reinterpret_cast<float*>(memory->data));
    memory_ = std::move(memory);
  }
  return memory_;
} catch (const OutOfMemory&) {
  return {};  // The kernel does without.
}

}  // namespace reprise::detail
