// A description of the device, the settings and the build that a run uses.
#pragma once

#include <string>

#include "reprise/kernels/device.h"

namespace reprise::detail {

/// What `banner` prints. Users get it as part of a `Machine`.
struct Environment {
  std::string device_name, instruction_set, precision, build_type, why_no_gpu;
};

Environment environment(Device device);

}  // namespace reprise::detail
