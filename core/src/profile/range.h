// A scope guard for NVTX ranges, which Nsight shows.
#pragma once

#include "reprise/kernels/detail/probes.h"

namespace reprise::detail {

/// Marks its own lifetime as an NVTX range.
class [[nodiscard]] Range {
 public:
  explicit Range(const char* name) { cuda::push_range(name); }
  ~Range() { cuda::pop_range(); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
};

}  // namespace reprise::detail
