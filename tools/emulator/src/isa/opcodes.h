// The opcode tables of the PTX instruction set. Each is defined in one file of this folder, with
// its instructions' decoders and semantics.
#pragma once

#include <map>
#include <string_view>

#include "device/program.h"
#include "isa/statement.h"

namespace reprise::emulator {

using OpcodeTable = std::map<std::string_view, Instruction (*)(Statement&)>;

OpcodeTable integer_opcodes();
OpcodeTable bit_opcodes();
OpcodeTable floating_opcodes();
OpcodeTable conversion_opcodes();
OpcodeTable memory_opcodes();
OpcodeTable atomic_opcodes();
OpcodeTable collective_opcodes();
OpcodeTable matrix_opcodes();

/// Decodes anything but `bra`, `call` and `ret`. Throws UnsupportedPtx.
Instruction decode_instruction(Statement& statement);

}  // namespace reprise::emulator
