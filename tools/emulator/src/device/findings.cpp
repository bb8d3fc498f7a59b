// Formats findings, and prints each unexpected one once.
#include "device/findings.h"

#include <iostream>
#include <string_view>
#include <utility>

namespace reprise::emulator {
namespace {

std::string_view name_of(FindingKind kind) {
  switch (kind) {
    case FindingKind::out_of_bounds: return "out-of-bounds access";
    case FindingKind::misaligned: return "misaligned access";
    case FindingKind::uninitialized: return "uninitialised read";
    case FindingKind::shared_race: return "shared memory race";
    case FindingKind::global_race: return "global memory race";
    case FindingKind::divergence: return "divergent synchronisation";
    case FindingKind::missing_synchronization: return "missing stream synchronisation";
    case FindingKind::unsupported_instruction: return "unsupported instruction";
    case FindingKind::trap: return "trap";
    case FindingKind::vendor_misuse: return "refused call";
  }
  return "finding";
}

}  // namespace

std::ostream& operator<<(std::ostream& out, FindingKind kind) { return out << name_of(kind); }

std::ostream& operator<<(std::ostream& out, const Finding& finding) {
  if (!finding.file.empty()) out << finding.file << ':' << finding.line << ": ";
  return out << finding.kind << " in " << finding.kernel << ": " << finding.message;
}

void FindingLog::report(const Finding& finding) {
  (expected_ != nullptr ? *expected_ : unexpected_).push_back(finding);
  if (expected_ == nullptr && printed_.emplace(finding.kind, finding.kernel, finding.line).second) {
    std::cerr << "emulator: " << finding << '\n';
  }
}

std::vector<Finding> FindingLog::take_unexpected() { return std::exchange(unexpected_, {}); }

std::vector<Finding>* FindingLog::redirect(std::vector<Finding>* expected) {
  return std::exchange(expected_, expected);
}

}  // namespace reprise::emulator
