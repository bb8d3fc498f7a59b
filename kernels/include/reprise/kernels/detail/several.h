// Horizontal fusion: launches of one kind as a single launch.
#pragma once

#include <vector>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail {

template <class Kernel>
struct Several {
  static constexpr const char* kName = "batch";
  std::vector<Kernel> jobs;
  /// Whether one block runs the jobs one after another, which only chains can ask for. If not, no
  /// job touches memory that another writes.
  bool in_turn = false;
  REPRISE_FIELDS(jobs, in_turn)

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
