// Compile-time reflection over a struct's members, by `REPRISE_FIELDS`.
#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>
#include <utility>

/// Lists the members of a model, a batch or a kernel, so that the library can walk over them by
/// name. Write it in the public part of the struct. A member's trailing underscore is not part of
/// its name.
#define REPRISE_FIELDS(...) \
  auto reprise_fields() { return ::reprise::detail::tie_fields(#__VA_ARGS__, __VA_ARGS__); }

namespace reprise::detail {

/// One name of a comma-separated list, cut out only if someone asks for it.
struct FieldName {
  const char* list = "";
  std::size_t position = 0;

  std::string_view text() const;
};

template <class... Members>
struct Fields {
  static constexpr std::size_t kCount = sizeof...(Members);

  const char* names;
  std::tuple<Members&...> members;
};

template <class... Members>
Fields<Members...> tie_fields(const char* names, Members&... members) {
  return {names, {members...}};
}

template <class T>
concept HasFields = requires(T& object) { object.reprise_fields(); };

template <class T>
concept TupleLike = requires { typename std::tuple_size<T>::type; };

/// Calls `function(FieldName, member)` for each listed member, in order.
template <HasFields T, class Function>
void for_each_field(T& object, Function&& function) {
  auto fields = object.reprise_fields();
  std::size_t position = 0;
  std::apply([&](auto&... member) { (function(FieldName{fields.names, position++}, member), ...); },
             fields.members);
}

}  // namespace reprise::detail
