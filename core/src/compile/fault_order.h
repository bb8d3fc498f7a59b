// Scheduling dependencies for index faults. A GPU's record of a bad index is among no launch's
// operands, yet an update must see exactly the faults of the launches that were queued before it.
#pragma once

#include <cstddef>
#include <string_view>

#include "compile/branches.h"
#include "reprise/core/detail/any_kernel.h"
#include "reprise/kernels/detail/batch_norm.h"
#include "reprise/kernels/detail/update.h"

namespace reprise::detail {

/// Adds what this operand says of its launch's use of the record. Any launch that reads integers
/// may raise a fault. Those may run side by side, so they count as the readers, and the updates
/// that consult the record as its writers.
inline void add_fault_record(Footprint& footprint, std::string_view kernel,
                             const kernels::View& operand, Access access) {
  static constexpr std::byte kRecord{};
  const bool updates =
      access == Access::update &&
      (kernel == Update::kName || kernel == RowUpdate::kName || kernel == BatchNorm::kName);
  const bool may_raise =
      access == Access::read && (operand.dtype == DType::int32 || operand.dtype == DType::int64);
  if (updates || may_raise) footprint.ranges.push_back({&kRecord, 1, updates});
}

}  // namespace reprise::detail
