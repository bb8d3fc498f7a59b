// Linked into the test programs that run on real hardware.
#include <stdexcept>

#include "support/device.h"
#include "support/findings.h"
#include "support/runtime_calls.h"

namespace reprise::test {

bool is_emulated() { return false; }

emulator::CallCounts runtime_calls_of(const std::function<void()>& /*body*/) {
  throw std::logic_error("Only the emulator counts calls to the CUDA runtime.");
}

void dry_run(const std::function<void()>& /*body*/) {
  throw std::logic_error("Only the emulator has dry runs.");
}

std::vector<emulator::Finding> emulator_findings_of(const std::function<void()>& /*body*/) {
  throw std::logic_error("Only the emulator has findings.");
}

}  // namespace reprise::test
