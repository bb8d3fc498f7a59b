// A launch that a pass over the plan is rewriting.
#pragma once

#include <memory>
#include <utility>

#include "compile/chain_launch.h"

namespace reprise::detail {

template <class Visit>
void for_each_view(AnyKernel& kernel, const Visit& visit) {
  struct Visitor final : OperandVisitor {
    explicit Visitor(const Visit& function) : call(function) {}
    void on_view(FieldName name, View& view, Access access) override { call(name, view, access); }
    const Visit& call;
  } visitor(visit);
  kernel.visit(visitor);
}

/// A copy of a launch's kernel. In place of an address, each view points to its operand in the
/// trace, so that it can be handed from one kernel to another. A plan sets the addresses later.
class Draft {
 public:
  explicit Draft(const Trace::Launch& launch) : kernel_(launch.kernel->clone()) {
    auto operand = launch.operands.begin();
    for_each_view(*kernel_, [&](FieldName, View& view, Access) {
      if (view.defined()) view.address = const_cast<Trace::Operand*>(&*operand);
      ++operand;
    });
  }

  /// Null for a kernel of another type.
  template <class Kernel>
  Kernel* as() const {
    auto* typed = dynamic_cast<KernelOf<Kernel>*>(kernel_.get());
    return typed != nullptr ? &typed->get() : nullptr;
  }

  template <class Function>
  const Elementwise* as_map() const {
    const Elementwise* map = as<Elementwise>();
    return map != nullptr && map->function == fn::id<Function> && !map->has_bf16() ? map : nullptr;
  }

  template <class Kernel>
  Kernel& become(Kernel kernel) {
    kernel_ = std::make_unique<KernelOf<Kernel>>(std::move(kernel));
    return *as<Kernel>();
  }

  Trace::Launch finish(const LaunchSite& site, std::size_t position, Device device) && {
    Trace::Launch launch{.site = site, .kernel = std::move(kernel_), .position = position};
    for_each_view(*launch.kernel, [&](FieldName name, View& view, Access access) {
      launch.operands.push_back(
          {name, &view, access, buffer_of(view), view.defined() ? operand_of(view).offset : 0});
    });
    prepare_for(device, launch);
    return launch;
  }

  static const Trace::Operand& operand_of(const View& view) {
    return *static_cast<const Trace::Operand*>(view.address);
  }
  static int buffer_of(const View& view) {
    return view.defined() ? operand_of(view).buffer : Trace::kNoBuffer;
  }

 private:
  std::unique_ptr<AnyKernel> kernel_;
};

/// The memory of `place`, with the shape and strides of `model`.
template <class Result>
Result relocated(const View& model, const View& place) {
  Result view;
  static_cast<View&>(view) = model;
  view.address = place.address;
  view.storage = place.storage;
  return view;
}

}  // namespace reprise::detail
