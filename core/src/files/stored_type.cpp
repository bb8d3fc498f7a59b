// The table of element types in tensor files, and their conversion to a tensor's type and layout.
#include "reprise/core/detail/stored_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "files/float64_spread.h"
#include "reprise/core/creation.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

// Each `convert` is false for a value that the tensor's type cannot hold.

struct Float16 {
  std::uint16_t bits;
};

bool convert(Float16 from, float& to) {
  const std::uint32_t exponent = from.bits >> 10 & 0x1F;
  const std::uint32_t fraction = from.bits & 0x3FF;
  const std::uint32_t rebiased = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  const float magnitude = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                        : std::bit_cast<float>(rebiased << 23 | fraction << 13);
  to = (from.bits & 0x8000) != 0 ? -magnitude : magnitude;
  return true;
}

bool convert(BFloat16 from, float& to) {
  to = static_cast<float>(from);
  return true;
}

bool convert(double from, float& to) {
  to = static_cast<float>(from);
  return std::isinf(to) == std::isinf(from);
}

bool convert(std::uint8_t from, bool& to) {
  to = from != 0;
  return from <= 1;
}

template <std::integral From, std::signed_integral To>
bool convert(From from, To& to) {
  to = static_cast<To>(from);  // NOLINT(bugprone-signed-char-misuse): I8 holds numbers.
  return std::in_range<To>(from);
}

template <class Stored, class T>
bool convert_all(const char* from, char* to, std::size_t count) {
  bool all_fit = true;
  for (std::size_t i = 0; i < count; ++i) {
    all_fit &= convert(reinterpret_cast<const Stored*>(from)[i], reinterpret_cast<T*>(to)[i]);
  }
  return all_fit;
}

template <class Stored>
double to_double(const char* from) {
  Stored stored;
  std::memcpy(&stored, from, sizeof stored);
  if constexpr (std::is_arithmetic_v<Stored>) {
    return static_cast<double>(stored);
  } else {
    float value = 0;
    convert(stored, value);
    return value;
  }
}

template <class Stored, class T = Stored>
constexpr StoredType stored_type(std::string_view name, std::string_view numpy,
                                 std::string_view torch_dtype, std::string_view torch_storage) {
  StoredType type{name,           numpy,       torch_dtype, torch_storage,
                  sizeof(Stored), dtype_of<T>, nullptr,     to_double<Stored>};
  if constexpr (!std::same_as<Stored, T>) type.convert = convert_all<Stored, T>;
  return type;
}

/// The row-major positions of a tensor's elements, in column-major order.
class ColumnMajorWalk {
 public:
  explicit ColumnMajorWalk(const Shape& shape)
      : shape_(shape), strides_(contiguous_strides(shape)) {}

  std::int64_t next() {
    const std::int64_t current = position_;
    for (int axis = 0; axis < shape_.size(); ++axis) {
      position_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) break;
      position_ -= strides_[axis] * std::exchange(index_[axis], 0);
    }
    return current;
  }

 private:
  Shape shape_;
  Strides strides_;
  std::array<std::int64_t, kMaxRank> index_{};
  std::int64_t position_ = 0;
};

/// A name loads as its first row says. A DType is saved as the first type that loads as it.
constexpr StoredType kStoredTypes[] = {
    stored_type<std::uint8_t, bool>("BOOL", "b1", "bool", "BoolStorage"),
    stored_type<std::uint8_t>("U8", "u1", "uint8", "ByteStorage"),
    stored_type<std::int32_t>("I32", "i4", "int32", "IntStorage"),
    stored_type<std::int64_t>("I64", "i8", "int64", "LongStorage"),
    stored_type<float>("F32", "f4", "float32", "FloatStorage"),
    stored_type<Float16, float>("F16", "f2", "float16", "HalfStorage"),
    stored_type<BFloat16, float>("BF16", "", "bfloat16", "BFloat16Storage"),
    stored_type<BFloat16>("BF16", "", "bfloat16", "BFloat16Storage"),
    stored_type<double, float>("F64", "f8", "float64", "DoubleStorage"),
    stored_type<std::int8_t, std::int32_t>("I8", "i1", "int8", "CharStorage"),
    stored_type<std::int16_t, std::int32_t>("I16", "i2", "int16", "ShortStorage"),
    stored_type<std::uint16_t, std::int32_t>("U16", "u2", "uint16", ""),
    stored_type<std::uint32_t, std::int64_t>("U32", "u4", "uint32", ""),
    stored_type<std::uint64_t, std::int64_t>("U64", "u8", "uint64", ""),
};

}  // namespace

const StoredType* StoredType::find(std::string_view StoredType::* column, std::string_view name) {
  const StoredType* found = std::ranges::find(kStoredTypes, name, column);
  return name.empty() || found == std::end(kStoredTypes) ? nullptr : found;
}

const StoredType& StoredType::of(DType dtype) {
  return *std::ranges::find(kStoredTypes, dtype, &StoredType::loaded_as);
}

const StoredType& StoredType::keeping_bfloat16(bool keeps) const {
  const StoredType& kept = of(DType::bfloat16);
  return keeps && name == kept.name ? kept : *this;
}

Tensor StoredType::read(const ByteSource& source, const Shape& shape, const std::string& what,
                        bool is_column_major) const {
  Tensor tensor = empty(shape, {.dtype = loaded_as});
  const std::size_t count = tensor.numel(), loaded_size = size_of(loaded_as);
  if (count == 0) return tensor;
  char* const to = with_element_type(
      loaded_as, [&]<class T>(T) { return reinterpret_cast<char*>(tensor.span<T>().data()); });
  if (convert == nullptr && !is_column_major) {
    source({to, count * size});
    return tensor;
  }

  std::optional<Float64Spread> spread;
  if (name == "F64") {
    Shape in_file_order = shape;
    if (is_column_major) std::ranges::reverse(in_file_order);
    spread.emplace(in_file_order, what);
  }
  ColumnMajorWalk walk(shape);
  const std::size_t block = std::min<std::size_t>(count, 16384);
  std::vector<double> stored(block), converted(block);  // No element is larger than a double.
  for (std::size_t done = 0; done < count; done += block) {
    const std::size_t length = std::min(block, count - done);
    char* values = reinterpret_cast<char*>(stored.data());
    source({values, length * size});
    if (convert != nullptr) {
      char* place =
          is_column_major ? reinterpret_cast<char*>(converted.data()) : to + done * loaded_size;
      if (!convert(std::exchange(values, place), place, length)) {
        fail("{} holds a {} value that is out of range for {}.", what, name, loaded_as);
      }
    }
    if (spread) spread->add(std::span(stored).first(length));
    for (std::size_t i = 0; is_column_major && i < length; ++i) {
      std::memcpy(to + walk.next() * loaded_size, values + i * loaded_size, loaded_size);
    }
  }
  if (spread) spread->finish();
  return tensor;
}

StoredBytes::StoredBytes(const Tensor& x, const std::string& what) {
  if (!x.defined()) fail("{} is undefined, and cannot be saved.", what);
  host_ = contiguous(x.detach().to(Device::cpu()));
}

std::string_view StoredBytes::view() const {
  return with_element_type(host_.dtype(), [&]<class T>(T) {
    const std::span<const T> values = host_.span<const T>();
    return std::string_view(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  });
}

}  // namespace reprise::detail
