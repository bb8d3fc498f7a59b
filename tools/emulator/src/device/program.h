// The interpreter's intermediate representation (IR) of a kernel: flat, with calls inlined and
// every operand a slot in the register file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "device/lanes.h"
#include "device/memory.h"
#include "device/shadow.h"

namespace reprise::emulator {

struct Instruction;
struct Warp;

/// An index into a warp's register file, which also holds literals and special registers.
using Slot = std::uint32_t;
inline constexpr Slot kNoSlot = ~Slot{0};

/// Executes an instruction for some lanes of a warp.
using Handler = void (*)(Warp&, const Instruction&, LaneMask);

// Generic addresses. The top 16 bits name the space; anything else is global.
inline constexpr Address kWindowMask = Address{0xffff} << 48;
inline constexpr Address kSharedWindow = Address{0xfff1} << 48;
inline constexpr Address kLocalWindow = Address{0xfff3} << 48;
inline constexpr Address kParameterWindow = Address{0xfff5} << 48;

/// Shared variables lie this far apart, so that an overrun of one cannot land in the next.
inline constexpr Address kSharedSpacing = Address{1} << 20;

enum class Flow {
  next,
  collective,  ///< Waits for the lanes in `members`.
  barrier,     ///< Waits for the block, and then runs its handler, if it has one.
  branch,
  exit,
};

struct Instruction {
  static constexpr std::size_t kMaxOperands = 14;  // mma has the most operands.

  Handler execute = nullptr;
  Flow flow = Flow::next;
  int architecture = 0;  ///< The oldest architecture that has the instruction.
  Slot guard = kNoSlot;
  bool guard_negated = false;
  std::array<Slot, kMaxOperands> operands{};  ///< In PTX order, with vectors spelled out.
  Slot members = kNoSlot;
  std::uint32_t target = 0;  ///< The instruction that a branch goes to.

  // For memory instructions.
  std::array<std::int64_t, 2> offsets{};  ///< Added to the first and second address operand.
  unsigned count = 1;                     ///< Elements of a vector, bytes of a copy, and so on.
  bool shared = false;                    ///< The address is a shared one, not a generic one.
  AccessKind access = AccessKind::plain;

  // For directed rounding, where `execute` sets the mode `rounding` and calls `rounded`.
  Handler rounded = nullptr;
  int rounding = 0;
};

struct SourceLine {
  std::string_view file;
  int line = 0;

  bool operator==(const SourceLine&) const = default;
};

/// Where an instruction came from.
struct Site {
  SourceLine outermost;  ///< In the kernel's own body.
  SourceLine innermost;  ///< In the function that was inlined there.
};

using Dim3 = std::array<unsigned, 3>;

/// What the special registers are computed from.
struct ThreadPosition {
  Dim3 grid;
  Dim3 block;
  Dim3 block_index;
  unsigned thread;  ///< Counted through the block, with x fastest.

  Dim3 thread_index() const {
    return {thread % block[0], thread / block[0] % block[1], thread / block[0] / block[1]};
  }
};

struct SpecialRegister {
  Slot slot;
  bool per_thread;
  std::uint32_t (*value)(const ThreadPosition&);
};

struct Literal {
  Slot slot;
  std::uint64_t bits;
};

struct Extent {
  std::size_t offset = 0;
  std::size_t size = 0;
};

struct SharedVariable {
  Address address;  ///< The variable at index i lies just above (i + 1) * kSharedSpacing.
  Extent storage;
};

struct Program {
  std::string name;      ///< Demangled.
  int architecture = 0;  ///< The architecture that the PTX was compiled for.
  std::vector<Instruction> code;
  std::vector<Site> sites;  ///< One for each instruction.

  Slot slot_count = 0;
  std::vector<Literal> literals;
  std::vector<SpecialRegister> special_registers;

  std::vector<Extent> parameters;
  std::size_t parameter_bytes = 0;
  std::vector<SharedVariable> shared_variables;  ///< The first stands for dynamic shared memory.
  std::size_t static_shared_bytes = 0;
  std::size_t local_bytes = 0;
  unsigned max_threads = kMaxBlockThreads;
  bool has_barrier = false;
};

}  // namespace reprise::emulator
