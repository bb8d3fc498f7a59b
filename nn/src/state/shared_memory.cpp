// Finds tensors that alias each other, and simulates a write through one of them.
#include "state/shared_memory.h"

#include <algorithm>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"

namespace reprise::detail {

AddressRange::AddressRange(const Tensor& x) : device(x.device()) {
  if (x.numel() == 0) return;
  std::int64_t elements = 1;
  for (int axis = 0; axis < x.rank(); ++axis) elements += (x.shape()[axis] - 1) * x.strides()[axis];
  const kernels::In view = x;
  begin = reinterpret_cast<std::uintptr_t>(view.address);
  end = begin + elements * size_of(x.dtype());
}

Tensor after_writing(const Tensor& reader, const Tensor& before, const Tensor& writer,
                     const Operand& values) {
  const AddressRange read(reader);
  const AddressRange written(writer);
  const auto position = [&](std::uintptr_t address) {
    return static_cast<std::int64_t>((address - std::min(read.begin, written.begin)) /
                                     size_of(reader.dtype()));
  };
  const Tensor memory = empty(position(std::max(read.end, written.end)), {.dtype = before.dtype()});
  Tensor result = restride(memory, reader.shape(), reader.strides(), position(read.begin));
  assign(result, before.to(Device::cpu()));
  assign(restride(memory, writer.shape(), writer.strides(), position(written.begin)),
         values.is_tensor() ? Operand(values.tensor().to(Device::cpu())) : values);
  return result;
}

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  const Tensor x = a.detach();
  const Tensor y = b.detach().to(a.device());
  return all((x == y) | (isnan(x) & isnan(y))).item<bool>();
}

}  // namespace reprise::detail
