// The kernel registry, which maps host stubs to lazily translated programs.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "device/memory.h"
#include "device/program.h"
#include "ptx/module.h"

namespace reprise::emulator {

/// The kernels that nvcc's start-up code has registered. Each is translated when first used.
class Kernels {
 public:
  struct Fatbin {
    const char* data;
    std::optional<Module> module = {};
    std::map<std::string_view, Address> variables = {};
  };

  struct Kernel {
    Fatbin* fatbin;
    std::string symbol;
    Program program = {};                           ///< Without code until it is translated.
    std::map<int, int> dynamic_shared_limits = {};  ///< By device, where a limit was set.
  };

  explicit Kernels(AddressSpace& memory) : memory_(memory) {}

  Fatbin& add_fatbin(const char* data) { return fatbins_.emplace_back(Fatbin{data}); }
  void add_kernel(Fatbin& fatbin, const void* host_stub, std::string_view symbol);

  /// The kernel, with its program. Throws an ApiError for an unknown function.
  Kernel& at(const void* host_stub);

 private:
  Program translate(Fatbin& fatbin, std::string_view symbol);

  AddressSpace& memory_;
  std::deque<Fatbin> fatbins_;
  std::map<const void*, Kernel> kernels_;
};

}  // namespace reprise::emulator
