// Puts the name of the layer into an error that an op throws inside it.
#pragma once

#include <cstddef>

#include "reprise/core/walk.h"
#include "reprise/kernels/error.h"

namespace reprise::detail {

/// For a `catch (const Error&)` around a layer's work. The innermost layer with a name gives it.
/// A layer has one once its model has been given to an optimizer, loaded, saved or moved.
[[noreturn]] void rethrow_in_layer(ConstModelRef layer);
/// Rethrows with the name of the layer at a position in a Sequential, which may have no parameter
/// to name it by.
[[noreturn]] void rethrow_in_layer(ConstModelRef sequence, std::size_t position);

}  // namespace reprise::detail
