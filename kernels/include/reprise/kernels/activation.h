// The activations that a kernel can fuse into its epilogue.
#pragma once

#include <cstdint>

namespace reprise {

/// A function that an op applies on its way, which saves a pass over memory.
enum class Activation : std::uint8_t { none, relu };

}  // namespace reprise
