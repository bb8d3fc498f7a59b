// Resolves names to register slots and addresses, and defines the special registers (`%tid.x`).
#include "ptx/symbols.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace reprise::emulator {
namespace {

constexpr std::size_t kWidestAccess = 16;

struct Special {
  std::string_view name;
  bool per_thread;
  std::uint32_t (*value)(const ThreadPosition&);
};

LaneMask own_bit(const ThreadPosition& at) { return 1U << at.thread % kWarpSize; }

constexpr Special kSpecials[] = {
    {"%tid.x", true, [](const ThreadPosition& at) { return at.thread_index()[0]; }},
    {"%tid.y", true, [](const ThreadPosition& at) { return at.thread_index()[1]; }},
    {"%tid.z", true, [](const ThreadPosition& at) { return at.thread_index()[2]; }},
    {"%ntid.x", false, [](const ThreadPosition& at) { return at.block[0]; }},
    {"%ntid.y", false, [](const ThreadPosition& at) { return at.block[1]; }},
    {"%ntid.z", false, [](const ThreadPosition& at) { return at.block[2]; }},
    {"%ctaid.x", false, [](const ThreadPosition& at) { return at.block_index[0]; }},
    {"%ctaid.y", false, [](const ThreadPosition& at) { return at.block_index[1]; }},
    {"%ctaid.z", false, [](const ThreadPosition& at) { return at.block_index[2]; }},
    {"%nctaid.x", false, [](const ThreadPosition& at) { return at.grid[0]; }},
    {"%nctaid.y", false, [](const ThreadPosition& at) { return at.grid[1]; }},
    {"%nctaid.z", false, [](const ThreadPosition& at) { return at.grid[2]; }},
    {"%laneid", true, [](const ThreadPosition& at) { return at.thread % kWarpSize; }},
    {"%lanemask_eq", true, [](const ThreadPosition& at) { return own_bit(at); }},
    {"%lanemask_lt", true, [](const ThreadPosition& at) { return own_bit(at) - 1; }},
    {"%lanemask_le", true, [](const ThreadPosition& at) { return 2 * own_bit(at) - 1; }},
    {"%lanemask_gt", true, [](const ThreadPosition& at) { return ~(2 * own_bit(at) - 1); }},
    {"%lanemask_ge", true, [](const ThreadPosition& at) { return ~(own_bit(at) - 1); }},
};

std::size_t round_up(std::size_t size, std::size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

// Appends a variable to an area of `used` bytes.
Extent append(std::size_t& used, const Variable& variable) {
  const Extent extent{round_up(used, variable.alignment), variable.size};
  used = extent.offset + extent.size;
  return extent;
}

}  // namespace

Symbols::Symbols(const Module& module, const VariablePlacer& place, Program& program,
                 SlotAllocator& slots)
    : module_(module), place_(place), program_(program), slots_(slots) {
  program_.shared_variables.push_back({kSharedSpacing, {}});
}

void Symbols::declare_register(std::string_view name, bool numbered, bool is_predicate) {
  if (numbered) {
    scopes_.back().numbered[name] = is_predicate;
  } else {
    alias(name, new_register(is_predicate));
  }
}

void Symbols::declare_kernel_parameter(const Variable& variable) {
  program_.parameters.push_back(append(program_.parameter_bytes, variable));
  alias(variable.name, literal(kParameterWindow + program_.parameters.back().offset));
}

void Symbols::declare(const Variable& variable) {
  alias(variable.name, literal(variable.space == ".shared"
                                   ? place_shared(variable)
                                   : kLocalWindow + append(program_.local_bytes, variable).offset));
}

void Symbols::alias(std::string_view name, Operand operand) {
  scopes_.back().names[name] = std::move(operand);
}

Operand Symbols::literal(std::uint64_t bits) {
  return {.slots = {slots_.literal(bits)}, .literal = bits};
}

Operand Symbols::look_up(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (std::size_t depth = scopes_.size(); depth-- > 0;) {
    auto& [names, numbered] = scopes_[depth];
    if (const auto found = names.find(name); found != names.end()) return found->second;
    // Numbered registers get their slots on first use, since nvcc declares many that it never uses.
    if (const auto found = numbered.find(stem); found != numbered.end() && stem != name) {
      return names[name] = new_register(found->second);
    }
  }
  const Operand operand = look_up_outside_scopes(name);
  return scopes_.front().names[name] = operand;
}

Operand Symbols::new_register(bool is_predicate) {
  return {.slots = {slots_.fresh()}, .is_predicate = is_predicate};
}

Operand Symbols::look_up_outside_scopes(std::string_view name) {
  if (name == "_") return {.slots = {slots_.sink()}};
  if (name == "WARP_SZ") return literal(kWarpSize);
  if (const auto* special = std::ranges::find(kSpecials, name, &Special::name);
      special != std::end(kSpecials)) {
    program_.special_registers.push_back({slots_.fresh(), special->per_thread, special->value});
    return {.slots = {program_.special_registers.back().slot}};
  }
  const auto found = module_.variables.find(name);
  if (found == module_.variables.end()) throw UnsupportedPtx(fmt::format("unknown name {}", name));
  const Variable& variable = found->second;
  return literal(variable.space == ".shared" ? place_shared(variable) : place_(variable));
}

// A variable gets the alignment that it declares and no more, so that a vector access which only
// works by luck is found.
Address Symbols::place_shared(const Variable& variable) {
  auto& variables = program_.shared_variables;
  if (variable.size == 0) return variables.front().address;
  const Address address =
      (variables.size() + 1) * kSharedSpacing + variable.alignment % kWidestAccess;
  variables.push_back({address, {program_.static_shared_bytes, variable.size}});
  program_.static_shared_bytes += round_up(variable.size, kWidestAccess);
  return address;
}

}  // namespace reprise::emulator
