// Translates a kernel from PTX text to the Program that the interpreter runs.
#pragma once

#include <string_view>

#include "device/program.h"
#include "ptx/module.h"
#include "ptx/symbols.h"

namespace reprise::emulator {

/// Translates one kernel of a module. Anything that is not implemented exactly throws
/// UnsupportedPtx, naming the source line, the kernel and the instruction.
Program translate_kernel(const Module& module, std::string_view symbol,
                         const VariablePlacer& place);

}  // namespace reprise::emulator
