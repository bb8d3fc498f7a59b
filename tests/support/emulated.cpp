// Linked into the emulated twins.
#include "support/device.h"
#include "support/findings.h"
#include "support/runtime_calls.h"

namespace reprise::test {

bool is_emulated() { return true; }

emulator::CallCounts runtime_calls_of(const std::function<void()>& body) {
  return emulator::calls_of(body);
}

void dry_run(const std::function<void()>& body) { static_cast<void>(emulator::graphs_of(body)); }

std::vector<emulator::Finding> emulator_findings_of(const std::function<void()>& body) {
  return emulator::findings_of(body);
}

}  // namespace reprise::test
