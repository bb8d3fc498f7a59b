// Address operands and state-space modifiers, shared by the PTX memory instructions.
#pragma once

#include <cstdint>

#include "device/warp.h"
#include "isa/statement.h"

namespace reprise::emulator {

/// Each lane's generic address for `[base + offset]`. Shared addresses are 32 bits wide; those of
/// the other spaces are generic already.
inline Lanes generic_addresses(const Lanes& base, std::int64_t offset, bool shared) {
  Lanes addresses;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const Address address = base[lane] + to_bits(offset);
    addresses[lane] = shared ? kSharedWindow + from_bits<std::uint32_t>(address) : address;
  }
  return addresses;
}

/// Each lane's generic address for an instruction whose one address is its operand number `index`.
inline Lanes generic_addresses(const Warp& warp, const Instruction& instruction, unsigned index) {
  return generic_addresses(warp[instruction.operands[index]], instruction.offsets[0],
                           instruction.shared);
}

inline bool take_shared(Statement& statement) {
  return !statement.take_any({"shared", "shared::cta"}).empty();
}

/// Takes the state space, and says whether it is shared memory.
inline bool take_space(Statement& statement) {
  statement.take_any({"global", "local", "param", "const"});
  return take_shared(statement);
}

}  // namespace reprise::emulator
