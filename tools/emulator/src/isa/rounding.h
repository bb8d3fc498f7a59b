// PTX's directed rounding modes, emulated by setting the host's mode around an instruction.
#pragma once

#include <cfenv>
#include <string_view>

#include "device/program.h"

namespace reprise::emulator {

/// Makes an instruction round as a modifier such as `rz` or `rmi` says. "" means to nearest.
inline Instruction with_rounding(Instruction instruction, std::string_view modifier) {
  if (modifier.empty() || modifier[1] == 'n') return instruction;
  instruction.rounding = FE_TOWARDZERO;
  if (modifier[1] == 'm') instruction.rounding = FE_DOWNWARD;
  if (modifier[1] == 'p') instruction.rounding = FE_UPWARD;
  instruction.rounded = instruction.execute;
  instruction.execute = [](Warp& warp, const Instruction& self, LaneMask lanes) {
    std::fesetround(self.rounding);
    self.rounded(warp, self, lanes);
    std::fesetround(FE_TONEAREST);
  };
  return instruction;
}

}  // namespace reprise::emulator
