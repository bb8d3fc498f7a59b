// Splits an opcode into its modifiers, and builds an Instruction from the operands' slots.
#include "isa/statement.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace reprise::emulator {

std::optional<Type> Type::named(std::string_view name) {
  if (name == "pred") return Type{Kind::predicate, 1};
  if (name == "f32") return of<float>();
  if (name == "f64") return of<double>();
  if (name.find_first_of("bus") != 0) return std::nullopt;
  const Kind kind = name[0] == 's' ? Kind::signed_integer : Kind::unsigned_integer;
  const std::string_view bits = name.substr(1);
  if (bits == "8") return Type{kind, 1};
  if (bits == "16") return Type{kind, 2};
  if (bits == "32") return Type{kind, 4};
  if (bits == "64") return Type{kind, 8};
  return std::nullopt;
}

Slot SlotAllocator::literal(std::uint64_t bits) {
  const auto [entry, is_new] = literals_.try_emplace(bits);
  if (is_new) {
    entry->second = fresh();
    program_.literals.push_back({entry->second, bits});
  }
  return entry->second;
}

Statement::Statement(std::string_view opcode, std::vector<Operand> operands, SlotAllocator& slots)
    : opcode_(opcode),
      name_(opcode.substr(0, opcode.find('.'))),
      operands_(std::move(operands)),
      slots_(slots) {
  for (std::size_t dot = name_.size(); dot < opcode.size();) {
    const std::size_t end = std::min(opcode.find('.', dot + 1), opcode.size());
    modifiers_.push_back(opcode.substr(dot + 1, end - dot - 1));
    dot = end;
  }
}

Operand& Statement::operand(std::size_t index) {
  if (index >= operands_.size()) throw UnsupportedPtx("too few operands");
  return operands_[index];
}

void Statement::append(Slot slot) { operands_.emplace_back().slots = {slot}; }

bool Statement::has_floating_type() const {
  return std::ranges::any_of(modifiers_, [](auto name) { return name == "f32" || name == "f64"; });
}

bool Statement::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Statement::take_any(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (take(modifier)) return modifier;
  }
  return {};
}

void Statement::require(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (!take(modifier)) throw UnsupportedPtx(fmt::format("only .{} is implemented", modifier));
  }
}

Type Statement::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const auto type = Type::named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  throw UnsupportedPtx("unknown type");
}

void Statement::require_nothing_left() const {
  if (!modifiers_.empty()) throw UnsupportedPtx(fmt::format("unknown modifier .{}", modifiers_[0]));
}

Instruction Statement::build(Semantics semantics) const {
  Instruction instruction;
  instruction.execute = semantics.execute;
  std::vector<Slot> slots;
  std::size_t addresses = 0;
  for (const Operand& operand : operands_) {
    slots.insert(slots.end(), operand.slots.begin(), operand.slots.end());
    if (operand.is_address) instruction.offsets.at(addresses++) = operand.offset;
  }
  if (slots.size() != semantics.operands || slots.size() > Instruction::kMaxOperands) {
    throw UnsupportedPtx(
        fmt::format("expected {} operands, found {}", semantics.operands, slots.size()));
  }
  std::ranges::copy(slots, instruction.operands.begin());
  return instruction;
}

}  // namespace reprise::emulator
