// Finds a kernel by its host stub, and translates its PTX on first use.
#include "runtime/kernels.h"

#include <fmt/format.h>

#include <cstdlib>

#include "ptx/fatbin.h"
#include "ptx/translator.h"
#include "runtime/api_error.h"

namespace reprise::emulator {

void Kernels::add_kernel(Fatbin& fatbin, const void* host_stub, std::string_view symbol) {
  kernels_.try_emplace(host_stub, Kernel{&fatbin, std::string(symbol)});
}

Kernels::Kernel& Kernels::at(const void* host_stub) {
  const auto found = kernels_.find(host_stub);
  require(found != kernels_.end(), cudaErrorInvalidDeviceFunction);
  Kernel& kernel = found->second;
  if (kernel.program.code.empty()) kernel.program = translate(*kernel.fatbin, kernel.symbol);
  return kernel;
}

Program Kernels::translate(Fatbin& fatbin, std::string_view symbol) {
  const auto place = [&](const Variable& variable) {
    Address& address = fatbin.variables[variable.name];
    if (address == 0) address = memory_.add_variable(variable.initial, variable.size);
    return address;
  };
  try {
    if (!fatbin.module) fatbin.module = parse_module(ptx_in_fatbin(fatbin.data));
    return translate_kernel(*fatbin.module, symbol, place);
  } catch (const UnsupportedPtx& error) {
    // Only a kernel that the build has not checked gets here. Abort, since an error code could pass
    // for a missing GPU.
    fmt::print(stderr, "emulator: {}.\n", error.what());
    std::abort();
  }
}

}  // namespace reprise::emulator
