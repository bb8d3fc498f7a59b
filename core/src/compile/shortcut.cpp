// Makes a static step's shortcut, checks that it still applies, and replays through it.
#include "compile/shortcut.h"

#include <algorithm>
#include <utility>

#include "compile/plan.h"
#include "compile/tensor_visitor.h"
#include "tensor/context.h"
#include "tensor/launching.h"

namespace reprise::detail {

std::unique_ptr<Shortcut> Shortcut::make(Call& call, const Trace& trace, const Bindings& bindings,
                                         Notes notes) {
  auto shortcut = std::make_unique<Shortcut>();
  shortcut->notes_ = std::move(notes);
  if (shortcut->standing() != Standing::applies || !shortcut->read_results(call, trace)) return {};
  shortcut->bindings_.numbers = bindings.numbers;
  shortcut->bindings_.host_bytes = bindings.host_bytes;
  shortcut->computed_.resize(bindings.buffers.size());
  for (std::size_t i = 0; i < bindings.buffers.size(); ++i) {
    const auto& [storage, identity, anchor, bytes, host_offset, origin] = bindings.buffers[i];
    shortcut->bindings_.buffers.push_back({{}, identity, anchor, bytes, host_offset, origin});
    if (origin == Origin::argument && trace.buffers[i].is_written) {
      shortcut->written_arguments_.push_back(i);
    }
    if (trace.buffers[i].origin != Origin::captured || !trace.buffers[i].is_written) continue;
    shortcut->written_.push_back(storage->owner.get() != nullptr ? storage->owner.get()
                                                                 : storage.get());
  }
  return shortcut;
}

bool Shortcut::read_results(Call& call, const Trace& trace) {
  std::vector<Tensor> tensors;
  TensorVisitor take([&](Tensor& x) { tensors.push_back(std::exchange(x, {})); });
  call.visit_result(take);
  result_shell_ = call.copy_result();

  bool is_all_returned = true;
  std::vector<bool> is_returned(trace.buffers.size());
  for (const Tensor& x : tensors) {
    Result& result = results_.emplace_back();
    if (!x.defined()) continue;
    const Storage* storage = TensorAccess::storage(x);
    result = {storage->buffer, TensorAccess::offset(x),       x.dtype(), x.shape(),
              x.strides(),     TensorAccess::from_gradient(x)};
    is_returned[result.buffer] = true;
    is_all_returned =
        is_all_returned && !x.requires_grad() &&
        storage->references == std::ranges::count(tensors, storage, TensorAccess::storage);
  }
  for (std::size_t i = 0; i < is_returned.size(); ++i) {
    is_all_returned = is_all_returned && is_returned[i] == trace.buffers[i].is_kept;
  }
  TensorVisitor put_back([next = tensors.begin()](Tensor& x) mutable { x = std::move(*next++); });
  call.visit_result(put_back);
  return is_all_returned;
}

Shortcut::Standing Shortcut::standing() const {
  if (notes_.lives.has_lost_a_state()) return Standing::obsolete;
  Standing standing = Standing::applies;
  for (const auto& [address, dependency] : notes_.dependencies) {
    const std::shared_ptr<const Cell> cell = dependency.cell.lock();
    if (cell == nullptr || cell->revision != dependency.revision) return Standing::obsolete;
    if (cell->frozen != dependency.frozen) standing = Standing::other_freezing;
  }
  return standing;
}

const Bindings& Shortcut::bind(std::span<const kernels::In> arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    bindings_.buffers[i].anchor = static_cast<std::byte*>(arguments[i].address);
  }
  for (const std::size_t i : written_arguments_) note_access(arguments[i], Access::write);
  return bindings_;
}

void Shortcut::replay(Call& call, Plan& plan, std::byte* arena) {
  if (Collector* collector = context.active_collector();
      collector != nullptr && std::exchange(known_to_, collector->id()) != collector->id()) {
    for (const auto& [address, each] : notes_.dependencies) collector->watch(each.cell.lock());
  }
  notes_.lives.fill(bindings_);
  for (Storage* storage : written_) {
    storage->written.store(current_tick(), std::memory_order_relaxed);
  }
  plan.replay(bindings_, notes_.lives, arena);

  for (const int i : plan.kept_buffers()) computed_[i] = plan.take_result(i);
  call.set_result(result_shell_.get());
  TensorVisitor fill([&, next = results_.begin()](Tensor& x) mutable {
    const Result& result = *next++;
    if (result.buffer == Trace::kNoBuffer) return;
    x = TensorAccess::make(computed_[result.buffer], result.dtype, result.shape, result.strides,
                           result.offset);
    TensorAccess::set_from_gradient(x, result.from_gradient);
  });
  call.visit_result(fill);
  for (const int i : plan.kept_buffers()) computed_[i] = {};
}

}  // namespace reprise::detail
