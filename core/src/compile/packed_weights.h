// Weights that are packed once, for plans on the CPU that only read them.
#pragma once

#include <memory>
#include <vector>

#include "compile/trace.h"
#include "reprise/kernels/detail/fork.h"

namespace reprise::detail {

/// The kernels::Packing of some weights. All launches that ask for the same one share it, whatever
/// their plan or thread.
class PackedWeights {
 public:
  /// Null unless the launch has a packing, of weights that stay in place and that the step does not
  /// write.
  static std::shared_ptr<PackedWeights> of(const Trace& trace, const Trace::Launch& launch,
                                           const Bindings& bindings);

  /// The packed weights, or none if they may have changed since the last call. Weights that change
  /// between all calls, as in training, therefore cost no memory.
  StorageRef get(const Trace::Launch& launch);

 private:
  std::vector<const Storage*> weights_;  // Each plan that shares this keeps them alive.
  ForkSafeMutex mutex_;
  Tick changed_ = 0;  // When a change was last seen.
  StorageRef memory_;
};

}  // namespace reprise::detail
