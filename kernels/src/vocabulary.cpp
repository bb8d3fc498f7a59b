// The out-of-line parts of the small types that every layer uses.
#include <algorithm>
#include <ostream>

#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/index_fault.h"
#include "reprise/kernels/fields.h"
#include "reprise/kernels/kernel.h"

namespace reprise {

fmt::format_context::iterator detail::write_text(std::string_view text,
                                                 fmt::format_context& output) {
  return fmt::format_to(output.out(), "{}", text);
}

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::boolean: return "bool";
    case DType::uint8: return "uint8";
    case DType::int32: return "int32";
    case DType::int64: return "int64";
    case DType::bfloat16: return "bfloat16";
    case DType::float32: break;
  }
  return "float32";
}

void detail::fail_for_element_type(DType has, DType read_as, const Shape& shape) {
  fail(
      "a kernel reads its {} operand of shape {} as {}. Convert the tensor with to() before the "
      "launch, or ask data<T>() for the type that it has.",
      has, shape, read_as);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

std::string to_string(Scalar value) {
  if (value.dtype() == DType::boolean) return fmt::to_string(value.as<bool>());
  if (value.dtype() == DType::int64) return fmt::to_string(value.as<std::int64_t>());
  const auto real = value.as<double>();
  const auto narrow = value.as<float>();
  return narrow == real ? fmt::to_string(narrow) : fmt::to_string(real);
}

void Dims::insert(int position, std::int64_t value) {
  if (position < 0 || position > size_) {
    detail::fail("shape: cannot insert at {} in {}. Give 0 to {}.", position, *this, size_);
  }
  if (size_ == kMaxRank) {
    detail::fail(
        "shape: cannot add an axis to {}: a tensor has at most {} axes. Merge some with "
        "reshape.",
        *this, kMaxRank);
  }
  std::copy_backward(begin() + position, end(), end() + 1);
  values_[position] = value;
  ++size_;
}

void Dims::erase(int position) {
  if (position < 0 || position >= size_) {
    detail::fail("shape: {} has no axis {} to erase. Axes count from 0.", *this, position);
  }
  std::copy(begin() + position + 1, end(), begin() + position);
  --size_;
}

std::string to_string(const Dims& dims) {
  std::string text = "[";
  for (int i = 0; i < dims.size(); ++i) text += fmt::format("{}{}", i > 0 ? ", " : "", dims[i]);
  return text + "]";
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) { return out << to_string(dims); }

std::int64_t kernels::View::bytes() const {
  if (numel() == 0) return 0;
  auto total = static_cast<std::int64_t>(size_of(dtype));
  for (int axis = 0; axis < shape.size(); ++axis) total *= strides[axis] == 0 ? 1 : shape[axis];
  return total;
}

std::string_view detail::FieldName::text() const {
  std::string_view rest = list;
  for (std::size_t i = 0; i < position; ++i) rest.remove_prefix(rest.find(',') + 1);
  rest = rest.substr(0, rest.find(','));
  while (rest.starts_with(' ')) rest.remove_prefix(1);
  while (rest.ends_with(' ')) rest.remove_suffix(1);
  if (rest.ends_with('_')) rest.remove_suffix(1);
  return rest;
}

void detail::throw_index_fault(const IndexFault& fault) {
  fail(
      "{}: the index {} is out of range: it must be at least 0 and less than {}. The op skipped "
      "it, so results computed since are incomplete, and no optimizer or batch norm has updated "
      "anything since.",
      fault.op, fault.index, fault.limit);
}

}  // namespace reprise
