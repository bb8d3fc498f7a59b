// A parsed PTX module: its functions, variables and source files. Function bodies stay as text.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "device/lanes.h"
#include "ptx/lexer.h"

namespace reprise::emulator {

struct Variable {
  std::string_view space;  ///< Such as ".shared".
  std::string_view name;
  std::size_t alignment = 0;
  std::size_t size = 0;            ///< Zero for dynamic shared memory.
  std::vector<std::byte> initial;  ///< The variable's first bytes. The rest are zero.
};

struct Function {
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  unsigned max_threads = kMaxBlockThreads;
  std::string_view body;  ///< Not parsed yet: a test launches few of a module's kernels.
};

/// The declarations of one PTX file. They point into its text.
struct Module {
  int architecture = 0;
  std::map<std::string_view, Function> functions;
  std::map<std::string_view, Variable> variables;
  std::map<int, std::string_view> source_files;
};

Module parse_module(std::string_view ptx);

/// Parses a declaration from its state space up to, but without, the `;` or `,` that ends it.
Variable parse_variable(Lexer& lexer);

std::string demangle(std::string_view symbol);

}  // namespace reprise::emulator
