// Default collation: stacks samples into a batch, field by field.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/fields.h"

namespace reprise::detail {

/// One field of each sample.
template <class T>
using FieldColumn = std::vector<const T*>;

/// Where a field lies in a sample, for messages.
struct FieldPath {
  const FieldPath* outer = nullptr;
  FieldName name = {};  ///< In a tuple, a field has only a position.
};

void require_samples(std::size_t count);
void require_length(const FieldPath& path, std::size_t sample, std::size_t length,
                    std::size_t first);
Tensor stack_column(const FieldColumn<Tensor>& column, const FieldPath& path);

template <class T>
concept NumberList = Numbers<T> && !std::is_convertible_v<T, std::string_view>;

/// References to the fields of a struct or the items of a tuple.
template <class T>
auto parts_of(const T& sample) {
  if constexpr (HasFields<T>) {
    return const_cast<T&>(sample).reprise_fields().members;  // They are only read.
  } else {
    return std::apply([](const auto&... item) { return std::tie(item...); }, sample);
  }
}

template <class T>
auto collate_column(const FieldColumn<T>& column, const FieldPath& path);

template <std::size_t Position, class T>
auto collate_part(const FieldColumn<T>& column, const FieldPath& outer) {
  FieldColumn<std::remove_cvref_t<decltype(std::get<Position>(parts_of(*column[0])))>> parts;
  parts.reserve(column.size());
  for (const T* sample : column) parts.push_back(&std::get<Position>(parts_of(*sample)));
  FieldPath path{&outer, {.position = Position}};
  if constexpr (HasFields<T>) path.name.list = const_cast<T*>(column[0])->reprise_fields().names;
  return collate_column(parts, path);
}

template <class T, std::size_t... Positions>
auto collate_parts(const FieldColumn<T>& column, const FieldPath& path,
                   std::index_sequence<Positions...> /*positions*/) {
  using Parts = std::tuple<decltype(collate_part<Positions>(column, path))...>;
  Parts parts{collate_part<Positions>(column, path)...};
  using References = std::tuple<std::tuple_element_t<Positions, Parts>&...>;
  if constexpr (HasFields<T> && std::is_same_v<decltype(parts_of(*column[0])), References>) {
    T batch = *column[0];
    batch.reprise_fields().members = std::move(parts);
    return batch;
  } else {
    return parts;
  }
}

template <class T>
auto collate_column(const FieldColumn<T>& column, const FieldPath& path) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return stack_column(column, path);
  } else if constexpr (std::is_arithmetic_v<T>) {
    Tensor batch = empty({column.size()}, {.dtype = dtype_of<StoredAs<T>>});
    StoredAs<T>* to = batch.span<StoredAs<T>>().data();
    for (const T* number : column) *to++ = static_cast<StoredAs<T>>(*number);
    return batch;
  } else if constexpr (NumberList<T>) {
    using Stored = StoredAs<ItemOf<T>>;
    const std::size_t length = std::size(*column[0]);
    Tensor batch = empty({column.size(), length}, {.dtype = dtype_of<Stored>});
    Stored* to = batch.span<Stored>().data();
    for (std::size_t i = 0; i < column.size(); ++i) {
      require_length(path, i, std::size(*column[i]), length);
      for (const auto number : *column[i]) *to++ = static_cast<Stored>(number);
    }
    return batch;
  } else {
    static_assert(HasFields<T> || TupleLike<T>,
                  "A sample is made of tensors, numbers, lists of numbers, tuples and structs with "
                  "REPRISE_FIELDS. For any other, give the Loader a function that collates.");
    constexpr std::size_t kParts = std::tuple_size_v<decltype(parts_of(*column[0]))>;
    return collate_parts(column, path, std::make_index_sequence<kParts>());
  }
}

}  // namespace reprise::detail

namespace reprise::data {

/// Joins samples into a batch, as a Loader does by default. Tensors, numbers and lists of numbers
/// become tensors with a new first axis. Tuples and structs with REPRISE_FIELDS are joined field by
/// field. A struct of tensors keeps its type; one with numbers becomes a tuple.
template <class Sample>
auto collate(std::span<const Sample> samples) {
  detail::require_samples(samples.size());
  detail::FieldColumn<Sample> column;
  column.reserve(samples.size());
  for (const Sample& sample : samples) column.push_back(&sample);
  return detail::collate_column(column, {});
}

}  // namespace reprise::data
