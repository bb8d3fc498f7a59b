// Live values: host numbers that a compiled step reads anew on every replay.
#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <utility>

#include "reprise/core/tensor.h"

namespace reprise {
namespace detail {

/// How the host makes a live value, once for each call of the step.
struct LiveSource {
  /// The state that `fill` advances, if any. The functions are called only while it lives, so they
  /// refer to it without owning it.
  std::shared_ptr<const void> state = nullptr;
  std::function<void(void*)> fill;
  /// Takes back the advance of `state`, if a compiled step fails in a kernel that comes before the
  /// live value.
  std::function<void()> undo = nullptr;
};

Tensor live(const Shape& shape, DType dtype, Device device, LiveSource source);

}  // namespace detail

/// A scalar tensor that holds `evaluate()`. A step compiled with `assume_static` skips its C++ but
/// still calls `evaluate`, so this is the way to give such a step a host number that changes:
///
///   Tensor loss = error + live_value([&] { return beta; }, device) * penalty;
///
/// `evaluate` is kept, so it must not refer to the step's own local variables.
template <class Evaluate>
Tensor live_value(Evaluate evaluate, Device device = Device::cpu()) {
  using Stored = detail::StoredAs<decltype(evaluate())>;
  auto fill = [evaluate = std::move(evaluate)](void* to) mutable {
    const auto value = static_cast<Stored>(evaluate());
    std::memcpy(to, &value, sizeof value);
  };
  return detail::live({}, dtype_of<Stored>, device, {.fill = std::move(fill)});
}

}  // namespace reprise
