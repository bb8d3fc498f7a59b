// Looks up an instruction's decoder in the opcode tables.
#include "isa/opcodes.h"

namespace reprise::emulator {
namespace {

OpcodeTable other_opcodes() {
  OpcodeTable all;
  for (const auto table : {integer_opcodes, bit_opcodes, conversion_opcodes, memory_opcodes,
                           atomic_opcodes, collective_opcodes, matrix_opcodes}) {
    all.merge(table());
  }
  return all;
}

}  // namespace

Instruction decode_instruction(Statement& statement) {
  // Names such as `add` are in both tables, and the type decides.
  static const OpcodeTable floating = floating_opcodes();
  static const OpcodeTable others = other_opcodes();
  const bool is_floating = statement.has_floating_type() && floating.contains(statement.name());
  const OpcodeTable& table = is_floating ? floating : others;

  const auto entry = table.find(statement.name());
  if (entry == table.end()) throw UnsupportedPtx("unknown instruction");
  const Instruction instruction = entry->second(statement);
  statement.require_nothing_left();
  return instruction;
}

}  // namespace reprise::emulator
