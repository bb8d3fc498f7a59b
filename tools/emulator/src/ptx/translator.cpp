// Parses a kernel's body in one pass, inlining calls and backpatching branch targets.
#include "ptx/translator.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "isa/opcodes.h"
#include "ptx/lexer.h"

namespace reprise::emulator {
namespace {

// What `ret` branches to. No label of a PTX file can have this name.
constexpr std::string_view kReturnLabel = "return address";

class Translator {
 public:
  Translator(const Module& module, const VariablePlacer& place, Program& program)
      : module_(module),
        program_(program),
        slots_(program),
        symbols_(module, place, program, slots_) {}

  void translate(const Function& kernel) {
    try {
      program_.max_threads = kernel.max_threads;
      for (const Variable& parameter : kernel.parameters) {
        symbols_.declare_kernel_parameter(parameter);
      }
      translate_function(kernel);
      emit(decode("exit"));
    } catch (const UnsupportedPtx& error) {
      throw UnsupportedPtx(fmt::format("{}:{}: cannot emulate {}{}{}: {}", site_.outermost.file,
                                       site_.outermost.line, opcode_, opcode_.empty() ? "" : " in ",
                                       program_.name, error.what()));
    }
  }

 private:
  struct Guard {
    Slot slot = kNoSlot;
    bool negated = false;
  };

  // Branches that still lack their target: the index of each, and its label.
  using Branches = std::vector<std::pair<std::uint32_t, std::string_view>>;
  using Labels = std::map<std::string_view, std::uint32_t>;

  std::uint32_t next_index() const { return static_cast<std::uint32_t>(program_.code.size()); }

  void emit(Instruction instruction) { emit(instruction, Guard{}); }

  void emit(Instruction instruction, Guard guard) {
    if (next_index() == 1U << kSiteBits) throw UnsupportedPtx("too many instructions");
    instruction.guard = guard.slot;
    instruction.guard_negated = guard.negated;
    program_.has_barrier |= instruction.flow == Flow::barrier;
    program_.code.push_back(instruction);
    program_.sites.push_back(site_);
  }

  Instruction decode(std::string_view opcode, std::vector<Operand> operands = {}) {
    Statement statement(opcode, std::move(operands), slots_);
    return decode_instruction(statement);
  }

  void resolve(Branches& branches, const Labels& labels) {
    std::erase_if(branches, [&](const auto& branch) {
      const auto label = labels.find(branch.second);
      if (label != labels.end()) program_.code[branch.first].target = label->second;
      return label != labels.end();
    });
  }

  void translate_function(const Function& function) {
    if (std::ranges::find(active_, &function) != active_.end()) {
      throw UnsupportedPtx("recursion is not implemented");
    }
    active_.push_back(&function);
    Lexer lexer(function.body);
    Branches branches = translate_block(lexer);
    resolve(branches, {{kReturnLabel, next_index()}});
    if (!branches.empty()) throw UnsupportedPtx(fmt::format("no label {}", branches[0].second));
    active_.pop_back();
  }

  // Translates `{ ... }`, and returns the branches that leave it.
  Branches translate_block(Lexer& lexer) {
    Branches branches;
    Labels labels;
    lexer.expect("{");
    symbols_.open_scope();
    while (!lexer.accept("}")) {
      opcode_ = {};
      if (lexer.peek() == "{") {
        std::ranges::copy(translate_block(lexer), std::back_inserter(branches));
      } else if (lexer.peek().starts_with('.')) {
        translate_directive(lexer);
      } else if (!lexer.accept(";")) {
        const Guard guard = parse_guard(lexer);
        const std::string_view word = lexer.next();
        if (lexer.accept(":")) {
          labels[word] = next_index();
        } else {
          translate_instruction(word, guard, lexer, branches);
        }
      }
    }
    symbols_.close_scope();
    resolve(branches, labels);
    return branches;
  }

  void translate_directive(Lexer& lexer) {
    const std::string_view directive = lexer.peek();
    if (lexer.accept(".loc")) {
      parse_location(lexer);
      return;
    }
    if (directive.starts_with(".reg")) {
      parse_registers(lexer);
    } else if (lexer.accept(".pragma")) {
      lexer.next();  // Advice to ptxas.
    } else if (directive == ".local" || directive == ".param" || directive == ".shared") {
      symbols_.declare(parse_variable(lexer));
    } else {
      throw UnsupportedPtx(fmt::format("unknown directive {}", directive));
    }
    lexer.expect(";");
  }

  // .reg .b32 a, %r<9>     Inline assembly often leaves out the space: .reg.b32
  void parse_registers(Lexer& lexer) {
    lexer.accept(".reg");
    const bool is_predicate = lexer.next().ends_with(".pred");
    do {
      const std::string_view name = lexer.next();
      const bool numbered = lexer.accept("<");
      if (numbered) {
        lexer.number();
        lexer.expect(">");
      }
      symbols_.declare_register(name, numbered, is_predicate);
    } while (lexer.accept(","));
  }

  // .loc file line column [, function_name label [+ offset], inlined_at file line column]
  void parse_location(Lexer& lexer) {
    const auto parse_position = [&] {
      return std::array{lexer.integer(), lexer.integer(), lexer.integer()};
    };
    const auto line_of = [&](const std::array<int, 3>& position) {
      const auto file = module_.source_files.find(position[0]);
      return SourceLine{file != module_.source_files.end() ? file->second : "", position[1]};
    };
    const auto position = parse_position();
    SourceLine outermost = line_of(position);
    if (lexer.accept(",")) {
      while (!lexer.peek().empty() && !lexer.accept("inlined_at")) lexer.next();
      const auto caller = parse_position();
      outermost = outermost_.try_emplace(caller, line_of(caller)).first->second;
    }
    outermost_[position] = outermost;
    if (outermost.line == 0) return;  // Code that belongs to no one line.
    site_.innermost = line_of(position);
    if (active_.size() == 1) site_.outermost = outermost;
  }

  Guard parse_guard(Lexer& lexer) {
    if (!lexer.accept("@")) return {};
    const bool negated = lexer.accept("!");
    return {symbols_.look_up(lexer.next()).slots.front(), negated};
  }

  void translate_instruction(std::string_view opcode, Guard guard, Lexer& lexer,
                             Branches& branches) {
    opcode_ = opcode;
    const auto is = [&](std::string_view name) {
      return opcode.starts_with(name) &&
             (opcode.size() == name.size() || opcode.substr(name.size()) == ".uni");
    };
    if (is("bra") || is("ret")) {
      branches.emplace_back(next_index(), is("ret") ? kReturnLabel : lexer.next());
      emit({.flow = Flow::branch}, guard);
    } else if (is("call")) {
      if (guard.slot != kNoSlot) throw UnsupportedPtx("a guarded call is not implemented");
      inline_call(lexer);
    } else {
      emit(decode(opcode, parse_operands(lexer, ";")), guard);
    }
    lexer.expect(";");
  }

  // call [(results),] function [, (arguments)]
  void inline_call(Lexer& lexer) {
    const auto parse_list = [&] {
      if (!lexer.accept("(")) return std::vector<Operand>{};
      std::vector<Operand> operands = parse_operands(lexer, ")");
      lexer.expect(")");
      return operands;
    };
    const std::vector<Operand> results = parse_list();
    lexer.accept(",");
    const std::string_view name = lexer.next();
    lexer.accept(",");
    const std::vector<Operand> arguments = parse_list();
    if (name == "__assertfail") {
      emit(decode("trap"));
      return;
    }

    const auto callee = module_.functions.find(name);
    if (callee == module_.functions.end()) {
      throw UnsupportedPtx(fmt::format("{} is not defined in this file", demangle(name)));
    }
    const Function& function = callee->second;
    symbols_.open_scope();
    for (std::size_t i = 0; i < results.size(); ++i) {
      symbols_.alias(function.results.at(i).name, results[i]);
    }
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      symbols_.alias(function.parameters.at(i).name, arguments[i]);
    }
    const Site call_site = site_;
    translate_function(function);
    site_ = call_site;
    symbols_.close_scope();
  }

  std::vector<Operand> parse_operands(Lexer& lexer, std::string_view end) {
    std::vector<Operand> operands;
    if (lexer.peek() == end) return operands;
    do {
      operands.push_back(parse_operand(lexer));
    } while (lexer.accept(","));
    return operands;
  }

  Operand parse_operand(Lexer& lexer) {
    if (lexer.accept("{")) {
      Operand vector;
      for (const Operand& element : parse_operands(lexer, "}")) {
        vector.slots.push_back(element.slots.front());
      }
      lexer.expect("}");
      return vector;
    }
    if (lexer.accept("[")) {
      Operand address = parse_scalar(lexer);
      address.is_address = true;
      if (lexer.accept("+")) address.offset = from_bits<std::int64_t>(lexer.number());
      lexer.expect("]");
      return address;
    }
    Operand operand = parse_scalar(lexer);
    if (lexer.accept("|")) operand.slots.push_back(parse_scalar(lexer).slots.front());
    return operand;
  }

  Operand parse_scalar(Lexer& lexer) {
    if (!lexer.at_number()) return symbols_.look_up(lexer.next());
    // Literals are kept as bits, while ptxas would convert a double literal to the narrower type.
    if (lexer.peek().starts_with("0d") && opcode_.find("64") == std::string_view::npos) {
      throw UnsupportedPtx("a double literal in a narrower instruction");
    }
    return symbols_.literal(lexer.number());
  }

  const Module& module_;
  Program& program_;
  SlotAllocator slots_;
  Symbols symbols_;
  std::vector<const Function*> active_;  // The kernel, and the calls being inlined.
  std::string_view opcode_;
  Site site_;
  // For a position in an inlined function, the line of the outermost call that it last came from.
  std::map<std::array<int, 3>, SourceLine> outermost_;
};

}  // namespace

Program translate_kernel(const Module& module, std::string_view symbol,
                         const VariablePlacer& place) {
  const auto kernel = module.functions.find(symbol);
  if (kernel == module.functions.end()) {
    throw UnsupportedPtx(fmt::format("the PTX has no kernel {}", demangle(symbol)));
  }
  Program program;
  program.name = demangle(symbol);
  program.architecture = module.architecture;
  Translator(module, place, program).translate(kernel->second);
  return program;
}

}  // namespace reprise::emulator
