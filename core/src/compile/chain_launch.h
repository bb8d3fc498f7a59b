// Turns the launches that fusion has chosen into one.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compile/trace.h"
#include "reprise/kernels/detail/elementwise_chain.h"

namespace reprise::detail {

/// The launch's kernel, or null if that is of another type.
template <class Kernel>
const Kernel* kernel_of(const Trace::Launch& launch) {
  auto* typed = dynamic_cast<KernelOf<Kernel>*>(launch.kernel.get());
  return typed != nullptr ? &typed->get() : nullptr;
}

/// A launch, seen as element-wise.
struct ChainMember {
  /// `used` are the operands of y and of the first arguments.
  ChainMember(const Trace::Launch& source, const Elementwise& kernel,
              std::span<const Trace::Operand> used);

  bool is_flat(std::size_t place) const {
    return is_contiguous(layout.shape, place == 0 ? layout.y : layout.x[place - 1]);
  }

  const Trace::Launch* launch;
  ElementwiseChain::Link link;
  ElementwiseLayout layout;
  std::array<Trace::Operand, 1 + kMaxArguments> operands;  ///< Of y, and then of each x.
};

/// Whether the launch's first operand is a temporary with elements, and its numbers are fixed.
bool writes_a_temporary(const Trace& trace, const Trace::Launch& launch);

/// Nothing unless the launch is an element-wise one or a dropout that the device can fuse.
std::optional<ChainMember> as_member(const Trace& trace, const Trace::Launch& launch);

/// Null unless the launch is a sum that the device can fuse.
const Sum* as_sum(const Trace& trace, const Trace::Launch& launch);

struct ChainGroup {
  std::vector<ChainMember> members;
  bool begins_with_gemm = false;       ///< The first member is then the product's result alone.
  const Trace::Launch* sum = nullptr;  ///< It follows the members.
};

/// `uses` counts, for each buffer, the operands of the whole step in it, and 1 if it is kept.
Trace::Launch as_one_launch(const ChainGroup& group, std::span<const int> uses, Device device);

/// One launch in place of `parts`, named as in "mul+add+tanh". `operands` has an entry for each of
/// the kernel's views, in their order.
Trace::Launch in_place_of(std::span<const Trace::Launch* const> parts,
                          std::unique_ptr<AnyKernel> kernel,
                          std::span<const Trace::Operand> operands, Device device);

void prepare_for(Device device, Trace::Launch& launch);
std::vector<kernels::View*> views_of(AnyKernel& kernel);

inline constexpr Trace::Operand kNoOperand{.buffer = Trace::kNoBuffer};

}  // namespace reprise::detail
