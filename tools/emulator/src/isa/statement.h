// The input of an instruction decoder: a PTX statement with its types, modifiers and operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <vector>

#include "device/program.h"

namespace reprise::emulator {

/// PTX that the emulator does not understand.
class UnsupportedPtx : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A PTX type such as `.s32`. The untyped ones, such as `.b32`, count as unsigned.
struct Type {
  enum class Kind { predicate, unsigned_integer, signed_integer, floating };

  Kind kind;
  std::size_t size;

  bool operator==(const Type&) const = default;

  /// The type with this name, which is given without its dot.
  static std::optional<Type> named(std::string_view name);

  template <class T>
  static constexpr Type of() {
    if (std::is_floating_point_v<T>) return {Kind::floating, sizeof(T)};
    return {std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer, sizeof(T)};
  }
};

/// Lays out a program's register file.
class SlotAllocator {
 public:
  explicit SlotAllocator(Program& program) : program_(program) {}

  Slot fresh() { return program_.slot_count++; }
  Slot literal(std::uint64_t bits);
  /// The slot for results that nobody reads.
  Slot sink() const { return sink_; }
  /// The carry flag of `add.cc` and its relatives.
  Slot carry() const { return carry_; }

 private:
  Program& program_;
  Slot sink_ = fresh();
  Slot carry_ = fresh();
  std::map<std::uint64_t, Slot> literals_;
};

struct Operand {
  std::vector<Slot> slots;  ///< Several for `{a, b}` and `a|b`.
  bool is_address = false;
  bool is_predicate = false;
  std::int64_t offset = 0;
  std::optional<std::uint64_t> literal = {};  ///< The value, where it is known now.
};

/// A handler, and the number of operands that it reads and writes.
struct Semantics {
  Handler execute;
  std::size_t operands;
};

/// An instruction being decoded. Its decoder takes the modifiers that it implements, and one that
/// is left over is an error. That way no instruction can run with a modifier ignored.
class Statement {
 public:
  Statement(std::string_view opcode, std::vector<Operand> operands, SlotAllocator& slots);

  /// Whether the opcode, with all its modifiers, is this one.
  bool is(std::string_view opcode) const { return opcode_ == opcode; }
  std::string_view name() const { return name_; }
  SlotAllocator& slots() const { return slots_; }
  std::vector<Operand>& operands() { return operands_; }
  Operand& operand(std::size_t index);
  void append(Slot slot);

  bool has_floating_type() const;

  /// Removes a modifier, and says whether it was there.
  bool take(std::string_view modifier);
  /// Removes and returns the first of the modifiers that is there, or returns "".
  std::string_view take_any(std::initializer_list<std::string_view> modifiers);
  /// Removes modifiers that must all be there.
  void require(std::initializer_list<std::string_view> modifiers);
  /// Removes the first type.
  Type take_type();
  void require_nothing_left() const;

  /// The instruction that applies `semantics` to the operands.
  Instruction build(Semantics semantics) const;

 private:
  std::string_view opcode_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;
  std::vector<Operand> operands_;
  SlotAllocator& slots_;
};

}  // namespace reprise::emulator
