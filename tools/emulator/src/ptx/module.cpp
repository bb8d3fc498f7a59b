// A recursive-descent parser for the top-level directives of a PTX file.
#include "ptx/module.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>
#include <utility>

#include "isa/statement.h"

namespace reprise::emulator {
namespace {

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(")) return parameters;
  while (!lexer.accept(")")) {
    parameters.push_back(parse_variable(lexer));
    lexer.accept(",");
  }
  return parameters;
}

void parse_function(Lexer& lexer, Module& module) {
  Function function;
  function.is_kernel = lexer.next() == ".entry";
  function.results = parse_parameters(lexer);
  const std::string_view name = lexer.next();
  function.parameters = parse_parameters(lexer);
  while (lexer.peek() != "{") {
    if (lexer.accept(";")) return;  // Only a declaration.
    if (lexer.accept(".maxntid")) {
      function.max_threads = from_bits<unsigned>(lexer.number());
      while (lexer.accept(",")) function.max_threads *= from_bits<unsigned>(lexer.number());
    } else if (lexer.accept(".minnctapersm") || lexer.accept(".maxnreg")) {
      lexer.number();  // Advice to ptxas.
    } else if (!lexer.accept(".noreturn")) {
      throw UnsupportedPtx(fmt::format("{}: unknown directive {}", demangle(name), lexer.peek()));
    }
  }
  function.body = lexer.block();
  module.functions[name] = std::move(function);
}

int parse_target(std::string_view target) {
  constexpr std::string_view kPrefix = "sm_";
  if (!target.starts_with(kPrefix)) throw UnsupportedPtx(fmt::format("unknown target {}", target));
  return Lexer(
             target.substr(kPrefix.size(), target.find_last_of("0123456789") + 1 - kPrefix.size()))
      .integer();
}

void parse_source_file(Lexer& lexer, Module& module) {
  const int index = lexer.integer();
  const std::string_view quoted = lexer.next();
  module.source_files[index] = quoted.substr(1, quoted.size() - 2);
  while (lexer.accept(",")) lexer.number();  // The file's time and size.
}

std::vector<std::byte> parse_initializer(Lexer& lexer, std::size_t element_size) {
  std::vector<std::byte> bytes;
  const bool is_list = lexer.accept("{");
  do {
    const std::uint64_t bits = lexer.number();
    for (std::size_t i = 0; i < element_size; ++i) {
      bytes.push_back(static_cast<std::byte>(bits >> 8 * i));
    }
  } while (is_list && lexer.accept(","));
  if (is_list) lexer.expect("}");
  return bytes;
}

}  // namespace

Variable parse_variable(Lexer& lexer) {
  Variable variable;
  variable.space = lexer.next();
  if (lexer.accept(".align")) variable.alignment = lexer.number();
  const std::string_view type_name = lexer.next();
  const auto type = type_name.empty() ? std::nullopt : Type::named(type_name.substr(1));
  if (!type) throw UnsupportedPtx(fmt::format("unknown type {}", type_name));
  if (lexer.accept(".ptr")) {  // What follows describes the target of the pointer.
    lexer.accept(".global");
    if (lexer.accept(".align")) lexer.number();
  }
  variable.name = lexer.next();
  if (variable.alignment == 0) variable.alignment = type->size;
  variable.size = type->size;
  while (lexer.accept("[")) {
    variable.size *= lexer.at_number() ? lexer.number() : 0;
    lexer.expect("]");
  }
  if (lexer.accept("=")) variable.initial = parse_initializer(lexer, type->size);
  return variable;
}

Module parse_module(std::string_view ptx) {
  Module module;
  for (Lexer lexer(ptx); !lexer.peek().empty();) {
    const std::string_view directive = lexer.peek();
    if (directive == ".entry" || directive == ".func") {
      parse_function(lexer, module);
    } else if (directive == ".global" || directive == ".const" || directive == ".shared") {
      const Variable variable = parse_variable(lexer);
      module.variables[variable.name] = variable;
      lexer.expect(";");
    } else if (lexer.accept(".file")) {
      parse_source_file(lexer, module);
    } else if (lexer.accept(".version")) {
      lexer.next();
    } else if (lexer.accept(".target")) {
      module.architecture = parse_target(lexer.next());
    } else if (lexer.accept(".address_size")) {
      lexer.expect("64");
    } else if (lexer.accept(".section")) {  // Debugging information.
      lexer.next();
      lexer.block();
    } else if (!lexer.accept(".visible") && !lexer.accept(".extern") && !lexer.accept(".weak")) {
      throw UnsupportedPtx(fmt::format("unknown directive {}", directive));
    }
  }
  return module;
}

std::string demangle(std::string_view symbol) {
  const std::string mangled(symbol);
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), std::free);
  return name != nullptr && symbol.starts_with("_Z") ? name.get() : mangled;
}

}  // namespace reprise::emulator
