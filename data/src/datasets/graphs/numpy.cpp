// Decodes pickled NumPy arrays and SciPy CSR matrices, without running any of the pickle's code.
#include "datasets/graphs/numpy.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "reprise/core/detail/stored_type.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

using Kind = PickleValue::Kind;

/// A sparse matrix can claim any width at no cost in bytes, and its transpose takes memory for it.
constexpr std::int64_t kMaxWidth = std::int64_t{1} << 24;

std::string describe(const PickleValue& value) {
  return value.kind == Kind::object ? "an object made by " + excerpt(value.text)
                                    : "another kind of value";
}

std::string to_bytes(const Pickle& pickle, const PickleValue& value) {
  if (value.kind == Kind::bytes) return std::string(value.text);
  // Under protocol 2, Python 3 writes bytes() or encode(text, "latin1").
  if (value.is_object("bytes") && value.arguments->items.empty()) return {};
  if (!value.is_object("encode")) pickle.fail("expected bytes, found {}.", describe(value));

  const std::string_view text = pickle.sequence(value.arguments, 1, "an array's data")[0]->text;
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<unsigned char>(text[i]);
    if (lead < 0x80) {
      bytes += text[i];
    } else if ((lead == 0xC2 || lead == 0xC3) && ++i < text.size()) {
      bytes += static_cast<char>(lead << 6 | (text[i] & 0x3F));
    } else {
      pickle.fail("an array's data is not Latin-1 text.");
    }
  }
  return bytes;
}

/// The numbers of an array or a scalar, in the order in which they are stored.
class Elements {
 public:
  Elements(const Pickle& pickle, const PickleValue& dtype, const PickleValue& data) {
    const std::string_view code = pickle.sequence(dtype.arguments, 1, "a dtype")[0]->text;
    type_ = StoredType::find(&StoredType::numpy, code);
    if (type_ == nullptr) {
      pickle.fail("arrays of type {} are not supported. Use integers, float32 or float64.",
                  excerpt(code));
    }
    const bool is_big_endian = pickle.sequence(dtype.state, 2, "a dtype")[1]->text == ">";
    bytes_ = to_bytes(pickle, data);
    if (bytes_.size() % type_->size != 0) pickle.fail("an array ends inside an element.");
    for (std::size_t at = 0; is_big_endian && at < bytes_.size(); at += type_->size) {
      std::ranges::reverse(std::span(bytes_).subspan(at, type_->size));
    }
  }

  std::int64_t size() const { return static_cast<std::int64_t>(bytes_.size() / type_->size); }
  bool holds_integers() const { return type_->loaded_as != DType::float32; }
  double operator[](std::int64_t i) const { return type_->to_double(&bytes_[i * type_->size]); }

 private:
  const StoredType* type_;
  std::string bytes_;
};

struct Array {
  Elements elements;
  const PickleValue* shape;
  bool column_major;
};

bool is_array(const PickleValue& value) {
  return value.is_object("_reconstruct") || value.is_object("_frombuffer");
}

Array to_array(const Pickle& pickle, const PickleValue* value, std::string_view what) {
  if (value == nullptr || !is_array(*value)) pickle.fail("{} is missing or damaged.", what);
  if (value->is_object("_frombuffer")) {  // Protocol 5: (data, dtype, shape, order).
    const auto parts = pickle.sequence(value->arguments, 4, what);
    return {Elements(pickle, *parts[1], *parts[0]), parts[2], parts[3]->text == "F"};
  }
  // (version, shape, dtype, is column-major, data)
  const auto parts = pickle.sequence(value->state, 5, what);
  return {Elements(pickle, *parts[2], *parts[4]), parts[1], parts[3]->integer != 0};
}

struct MatrixShape {
  std::int64_t rows, width;
};

MatrixShape to_matrix_shape(const Pickle& pickle, const PickleValue* value) {
  const auto axes = pickle.sequence(value, 0, "the shape");
  if (axes.size() != 2) pickle.fail("expected a matrix, found an array of rank {}.", axes.size());
  const MatrixShape shape{to_integer(pickle, *axes[0]), to_integer(pickle, *axes[1])};
  if (shape.rows < 0 || shape.width < 1 || shape.width > kMaxWidth) {
    pickle.fail("the matrix claims the shape [{}, {}]; it may have 1 to {} columns.", shape.rows,
                shape.width, kMaxWidth);
  }
  return shape;
}

void add_element(const Pickle& pickle, PickledMatrix& matrix, std::int64_t column, double value) {
  if (value == 0) return;
  if (std::isnan(value) || std::abs(value) > std::numeric_limits<float>::max()) {
    pickle.fail("element [{}, {}] is {}, which is not a finite float32.", matrix.rows(), column,
                value);
  }
  matrix.columns.push_back(static_cast<std::int32_t>(column));
  matrix.values.push_back(static_cast<float>(value));
}

PickledMatrix from_array(const Pickle& pickle, const Array& array) {
  const auto [rows, width] = to_matrix_shape(pickle, array.shape);
  const std::int64_t count = array.elements.size();
  if (count % width != 0 || count / width != rows) {
    pickle.fail("the array claims the shape [{}, {}] and holds {} elements.", rows, width, count);
  }
  PickledMatrix matrix{.width = width};
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < width; ++column) {
      const std::int64_t position = array.column_major ? column * rows + row : row * width + column;
      add_element(pickle, matrix, column, array.elements[position]);
    }
    matrix.offsets.push_back(std::ssize(matrix.values));
  }
  return matrix;
}

PickledMatrix from_csr(const Pickle& pickle, const PickleValue& state) {
  const auto [rows, width] = to_matrix_shape(pickle, state.find("_shape"));
  const Elements offsets = to_array(pickle, state.find("indptr"), "the array indptr").elements;
  const Elements columns = to_array(pickle, state.find("indices"), "the array indices").elements;
  const Elements values = to_array(pickle, state.find("data"), "the array data").elements;
  if (!offsets.holds_integers() || !columns.holds_integers()) {
    pickle.fail("the indices of the sparse matrix are not integers.");
  }
  if (offsets.size() - 1 != rows || columns.size() != values.size() || offsets[0] != 0 ||
      offsets[rows] != static_cast<double>(values.size())) {
    pickle.fail("the sparse matrix claims {} rows, but has {} offsets, {} indices and {} values.",
                rows, offsets.size(), columns.size(), values.size());
  }

  PickledMatrix matrix{.width = width};
  std::int64_t entry = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const double end = offsets[row + 1];
    if (end < offsets[row] || end > offsets[rows]) {
      pickle.fail("the offsets of the sparse matrix are out of order at row {}.", row);
    }
    for (; entry < static_cast<std::int64_t>(end); ++entry) {
      const double column = columns[entry];
      if (column < 0 || column >= static_cast<double>(width)) {
        pickle.fail("row {} has an entry in column {}, but there are {} columns.", row, column,
                    width);
      }
      add_element(pickle, matrix, static_cast<std::int64_t>(column), values[entry]);
    }
    matrix.offsets.push_back(std::ssize(matrix.values));
  }
  return matrix;
}

}  // namespace

PickledMatrix to_matrix(const Pickle& pickle, const PickleValue& value) {
  if (is_array(value)) return from_array(pickle, to_array(pickle, &value, "the array"));
  if ((value.is_object("csr_matrix") || value.is_object("csr_array")) && value.state != nullptr) {
    return from_csr(pickle, *value.state);
  }
  pickle.fail("expected a NumPy array or a SciPy CSR matrix, found {}.", describe(value));
}

std::int64_t to_integer(const Pickle& pickle, const PickleValue& value) {
  if (value.kind == Kind::integer) return value.integer;
  if (value.is_object("scalar")) {
    const auto parts = pickle.sequence(value.arguments, 2, "a NumPy scalar");
    const Elements scalar(pickle, *parts[0], *parts[1]);
    if (scalar.holds_integers() && scalar.size() == 1 && std::abs(scalar[0]) < 0x1p53) {
      return static_cast<std::int64_t>(scalar[0]);
    }
  }
  pickle.fail("expected an integer, found {}.", describe(value));
}

}  // namespace reprise::detail
