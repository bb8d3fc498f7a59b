// The record by which a kernel reports an index that is out of range.
#pragma once

#include <cstdint>

namespace reprise::detail {

/// The first bad index that a kernel met. The kernel skips it and goes on, since a GPU cannot
/// throw; the next host read does.
struct IndexFault {
  std::int32_t raised = 0;  ///< Whoever swaps this from 0 to 1 fills in the rest.
  std::int64_t index = 0;
  std::int64_t limit = 0;
  const char* op = nullptr;  ///< A host address, even in a GPU's record.
};

[[noreturn]] void throw_index_fault(const IndexFault& fault);

}  // namespace reprise::detail
