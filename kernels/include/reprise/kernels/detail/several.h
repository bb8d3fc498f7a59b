// Horizontal fusion: independent launches of one kind as a single launch.
#pragma once

#include <vector>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

/// No job touches memory that another writes.
template <class Kernel>
struct Several {
  static constexpr const char* kName = "batch";
  std::vector<Kernel> jobs;
  REPRISE_FIELDS(jobs)

  Cost cost() const {
    Cost total;
    for (const Kernel& job : jobs) {
      total.flops += job.cost().flops;
      total.bytes += job.cost().bytes;
    }
    return total;
  }
};

}  // namespace reprise::detail
