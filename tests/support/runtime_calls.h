#pragma once

#include <functional>

#include "../../tools/emulator/include/emulator/emulator.h"

namespace reprise::test {

/// The calls to the CUDA runtime that `body` makes. Unlike `emulator::calls_of`, it links into a
/// test for every device. It throws unless `is_emulated()`.
emulator::CallCounts runtime_calls_of(const std::function<void()>& body);

/// Runs `body`, and none of the device work that it queues. It throws unless `is_emulated()`.
void dry_run(const std::function<void()>& body);

}  // namespace reprise::test
