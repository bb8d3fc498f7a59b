// A smoke test of the main kernels on one device.
#pragma once

#include <string>
#include <vector>

#include "reprise/kernels/device.h"

namespace doctor {

struct CheckResult {
  std::string name;
  std::string failure;  ///< Empty if the check passed.
};

/// Runs a small case of the main kernels, forward and backward, against an independent answer.
std::vector<CheckResult> self_check(reprise::Device device);

}  // namespace doctor
