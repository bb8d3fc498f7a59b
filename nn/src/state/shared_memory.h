// What loading must know of fields that share memory: a tensor and a view of it, say.
#pragma once

#include <cstdint>

#include "reprise/core/tensor.h"

namespace reprise::detail {

/// The addresses from a tensor's first element to its last.
struct AddressRange {
  explicit AddressRange(const Tensor& x);

  bool overlaps(const AddressRange& other) const {
    return device == other.device && begin < other.end && other.begin < end;
  }

  Device device;
  std::uintptr_t begin = 0, end = 0;
};

/// What `reader`, holding `before`, would hold once `values` had been written to `writer`. It is
/// worked out on the CPU, and neither tensor changes. The two have one type and overlap.
Tensor after_writing(const Tensor& reader, const Tensor& before, const Tensor& writer,
                     const Operand& values);

/// Whether the shapes and the elements are equal, with NaN equal to itself.
bool same_values(const Tensor& a, const Tensor& b);

}  // namespace reprise::detail
