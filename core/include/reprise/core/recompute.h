// Activation checkpointing: a block that saves nothing, and runs again in the backward pass.
#pragma once

#include <functional>
#include <type_traits>
#include <utility>

#include "reprise/core/tensor.h"

namespace reprise {
namespace detail {

Tensor checkpoint(std::function<Tensor()> block);
/// Whether a `checkpoint` is running its block for the second time.
bool is_recomputing();

}  // namespace detail

/// `block(arguments...)`, with the same gradients, but without the memory of the tensors inside it.
/// The second run has the first one's mode, precision and random numbers, and batch norm updates
/// its statistics once.
///
/// The arguments are copied, and so is a lambda. A layer, and whatever a lambda refers to, must
/// stay as they are until `backward`: pass a variable that changes as an argument.
template <class Block, class... Arguments>
Tensor checkpoint(Block&& block, const Arguments&... arguments) {
  using Held = std::remove_cvref_t<Block>;
  // A lambda cannot be assigned to, and a layer can only be moved.
  if constexpr (std::is_move_assignable_v<Held> && !std::is_copy_assignable_v<Held>) {
    static_assert(std::is_lvalue_reference_v<Block>, "Reprise: the layer must outlive checkpoint.");
    return detail::checkpoint([&block, arguments...] { return block(arguments...); });
  } else {
    return detail::checkpoint(
        [held = std::forward<Block>(block), arguments...] { return held(arguments...); });
  }
}

}  // namespace reprise
