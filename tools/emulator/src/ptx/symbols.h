// The scoped symbol table of the PTX translator.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "device/program.h"
#include "isa/statement.h"
#include "ptx/module.h"

namespace reprise::emulator {

/// Gives the address of one of a module's `.global` or `.const` variables.
using VariablePlacer = std::function<Address(const Variable&)>;

/// The names that a kernel's code can use, in nested scopes. Declaring a variable lays it out in
/// the program.
class Symbols {
 public:
  Symbols(const Module& module, const VariablePlacer& place, Program& program,
          SlotAllocator& slots);

  void open_scope() { scopes_.emplace_back(); }
  void close_scope() { scopes_.pop_back(); }

  /// A numbered register, as in `.reg .b32 %r<9>`, declares `%r0`, `%r1` and so on.
  void declare_register(std::string_view name, bool numbered, bool is_predicate);
  void declare_kernel_parameter(const Variable& variable);
  /// Declares a variable in shared or local memory. The parameters of calls live in local memory.
  void declare(const Variable& variable);
  void alias(std::string_view name, Operand operand);

  Operand literal(std::uint64_t bits);
  Operand look_up(std::string_view name);

 private:
  struct Scope {
    std::map<std::string_view, Operand> names;
    std::map<std::string_view, bool> numbered;  // By stem: whether the registers are predicates.
  };

  Operand new_register(bool is_predicate);
  Operand look_up_outside_scopes(std::string_view name);
  Address place_shared(const Variable& variable);

  const Module& module_;
  const VariablePlacer& place_;
  Program& program_;
  SlotAllocator& slots_;
  std::vector<Scope> scopes_{1};
};

}  // namespace reprise::emulator
