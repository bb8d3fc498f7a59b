#pragma once

#include <functional>
#include <vector>

#include "../../tools/emulator/include/emulator/emulator.h"

namespace reprise::test {

/// The bugs that the emulator finds in `body`. Unlike `emulator::findings_of`, it links into a test
/// for every device. It throws unless `is_emulated()`.
std::vector<emulator::Finding> emulator_findings_of(const std::function<void()>& body);

}  // namespace reprise::test
