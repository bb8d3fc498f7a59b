// Describes the device, the settings and the build that a run uses.
#include "reprise/core/machine.h"

#include "reprise/kernels/detail/environment.h"
#include "reprise/kernels/detail/precision_support.h"
#include "reprise/kernels/detail/system.h"
#include "reprise/kernels/settings.h"

namespace reprise {

Machine machine(Device device) {
  const detail::Environment used = detail::environment(device);
  Machine found;
  found.device = to_string(device);
  found.device_name = used.device_name;
  found.instruction_set = used.instruction_set;
  found.precision = used.precision;
  found.build_type = used.build_type;
  found.why_no_gpu = used.why_no_gpu;
  found.threads = num_threads();
  found.usable_cores = usable_cores();
  found.best_instruction_set =
      device.is_cpu() ? to_string(supported_instruction_sets().front()) : found.instruction_set;
  found.has_gpu = cuda_device_count() > 0 || detail::system::has_gpu();
  found.has_tf32 = detail::has_tf32(device);
  found.has_bf16 = detail::has_bf16(device);
#ifndef __OPTIMIZE__
  found.is_optimized = false;
#endif
  found.version = REPRISE_LIBRARY_VERSION;
  found.compiler = REPRISE_COMPILER;
  return found;
}

}  // namespace reprise
