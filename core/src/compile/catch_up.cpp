// Runs the launches that a recorder deferred, when no plan turns out to serve the call.
#include <utility>

#include "compile/recorder.h"
#include "tensor/launching.h"
#include "tensor/transfer.h"

namespace reprise::detail {
namespace {

/// Brings back earlier settings for a while, touching only those that differ.
class [[nodiscard]] EarlierSettings {
 public:
  explicit EarlierSettings(const Settings& earlier) : earlier_(earlier) { change(now_, earlier_); }
  ~EarlierSettings() { change(earlier_, now_); }
  EarlierSettings(const EarlierSettings&) = delete;
  EarlierSettings& operator=(const EarlierSettings&) = delete;

 private:
  /// The number of threads changes no result.
  static void change(const Settings& from, const Settings& to) {
    if (from.deterministic != to.deterministic) set_deterministic(to.deterministic);
    if (from.instruction_set != to.instruction_set) set_instruction_set(to.instruction_set);
  }

  Settings earlier_;
  Settings now_ = Settings::current();
};

/// For one buffer, how many launches have run once it has its final contents, and once it is last
/// used.
struct Uses {
  std::size_t written = 0;
  std::size_t used = 0;
};

std::vector<Uses> uses_in(std::span<const Trace::Launch> launches, std::size_t buffers) {
  std::vector<Uses> uses(buffers);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    for (const Trace::Operand& operand : launches[i].operands) {
      if (operand.buffer == Trace::kNoBuffer) continue;
      uses[operand.buffer].used = i + 1;
      if (operand.access != Access::read) uses[operand.buffer].written = i + 1;
    }
  }
  return uses;
}

}  // namespace

void Recorder::catch_up() {
  if (followed_ == nullptr) return;
  const Trace& plan = *std::exchange(followed_, nullptr);
  const bool was_repeatable = std::exchange(is_repeatable_, false);  // Unless all goes well.
  trace_.tape.assign(plan.tape.data(), plan.tape.data() + checked_);
  if (deferred_ > 0) trace_.device = plan.device;
  try {
    run_deferred(plan);
  } catch (...) {
    notes_.lives.undo_after(trace_.launches.size());
    throw;
  }
  is_repeatable_ = was_repeatable;
}

/// A tensor gets its memory only after its last write. So if a launch throws, whatever is not yet
/// computed stays a placeholder, and throws in turn when it is used.
void Recorder::run_deferred(const Trace& plan) {
  const EarlierSettings settings(settings_);
  const std::span<const Trace::Launch> launches(plan.launches.data(), deferred_);
  std::vector<Bindings::Buffer>& buffers = bindings_.buffers;
  const std::vector<Uses> uses = uses_in(launches, buffers.size());
  std::vector<StorageRef> unfinished(buffers.size());

  const auto address_of = [&](std::size_t i, const char* op) {
    const Storage& storage = *buffers[i].storage.get();
    if (is_computed(storage)) return storage.data;
    if (unfinished[i].get() != nullptr) return unfinished[i]->data;
    unfinished[i] = allocate_storage(op, storage.bytes, storage.device);
    if (buffers[i].origin != Origin::temporary) {
      write_from_host(storage.device, unfinished[i]->data,
                      bindings_.host_bytes.data() + buffers[i].host_offset, storage.bytes);
    }
    return unfinished[i]->data;
  };
  const auto settle = [&](std::size_t i, std::size_t done) {
    if (buffers[i].origin >= Origin::argument || buffers[i].storage.get() == nullptr) return;
    if (done >= uses[i].written && unfinished[i].get() != nullptr) {
      move_memory(*std::exchange(unfinished[i], {}).get(), *buffers[i].storage.get());
    }
    if (done >= uses[i].used) stop_holding(i);
  };

  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (uses[i].used > 0 || buffers[i].origin >= Origin::argument) continue;
    if (buffers[i].storage->references > 1) address_of(i, "compile");
    settle(i, 0);
  }
  std::vector<Scalar> numbers;
  for (const Trace::Launch& original : launches) {
    Trace::Launch& launch = trace_.launches.emplace_back(original.clone());
    launch.numbers_in(bindings_, numbers);
    launch.kernel->set_numbers(numbers.data());
    for (Trace::Operand& operand : launch.operands) {
      if (operand.buffer == Trace::kNoBuffer) continue;
      const Bindings::Buffer& buffer = buffers[operand.buffer];
      operand.offset += plan.buffers[operand.buffer].start;
      operand.view->storage = buffer.storage.get();
      operand.view->address = operand.offset + (buffer.origin >= Origin::argument
                                                    ? buffer.anchor
                                                    : address_of(operand.buffer, launch.site.op));
    }
    launch.prepared = execute(launch.site, *launch.kernel, plan.device.value_or(Device::cpu()));
    for (const Trace::Operand& operand : launch.operands) {
      if (operand.buffer != Trace::kNoBuffer) settle(operand.buffer, trace_.launches.size());
    }
  }
}

}  // namespace reprise::detail
