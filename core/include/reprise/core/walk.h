// Reflection by the visitor pattern: one walk over a struct's fields serves parameters, device
// moves, files and `compile`.
//
// It passes through structs with REPRISE_FIELDS, optionals, unique pointers, tuples, lists and maps
// with string keys. A struct whose names are only known at run time defines instead
//
//   void visit_fields(FieldVisitor& visit) { visit("weight_l" + std::to_string(i), weights[i]); }
#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "reprise/core/detail/located.h"
#include "reprise/core/parameter.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/fields.h"

/// Names the members of a model that its walk leaves out on purpose, such as a teacher that is
/// saved elsewhere. Any other parameter or buffer that the walk misses is an error. Write it in the
/// public part of the struct.
#define REPRISE_LEAVE_OUT(...) \
  auto reprise_left_out() { return ::std::tie(__VA_ARGS__); }

namespace reprise {

class ConstModelRef;
class FieldVisitor;

namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool kIsInstance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIsInstance<Template<Args...>, Template> = true;

template <class T>
concept VisitsItself = requires(T& object, FieldVisitor& visit) { object.visit_fields(visit); };

template <class T>
concept HostValue = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<T, Device>;

template <class T>
concept Walkable =
    std::same_as<T, Tensor> || std::same_as<T, Parameter> || std::same_as<T, Buffer> ||
    VisitsItself<T> || HasFields<T> || HostValue<T> || std::is_empty_v<T> ||
    kIsInstance<T, std::optional> || kIsInstance<T, std::unique_ptr> ||
    kIsInstance<T, std::variant> || TupleLike<T> || requires(T& list) { std::begin(list); };

/// The concept admits a class that is not Walkable, so that the walk's own message is the first
/// error.
template <class T>
concept MaybeModel = Walkable<T> || (std::is_class_v<T> && !std::is_base_of_v<ConstModelRef, T>);

}  // namespace detail

/// Derive from it to do something with every parameter, buffer or tensor of a model.
class FieldVisitor {
 public:
  /// Walks `field` under one more name.
  template <class T>
  void operator()(std::string_view name, T& field) {
    enter(name, field);
  }

  template <class T>
  void walk(T& object);

 protected:
  ~FieldVisitor() = default;

  virtual void on_parameter(Parameter& /*parameter*/) {}
  virtual void on_buffer(Buffer& /*buffer*/) {}
  virtual void on_tensor(Tensor& /*tensor*/) {}
  /// A number on the host, or the length of a list.
  virtual void on_value(std::span<const std::byte> /*bytes*/) {}

  /// The dotted name of the field being visited, such as "convs.0.lin.weight".
  std::string path() const;

 private:
  // Names are linked on the stack and spelled out on demand, so a walk allocates nothing.
  using Name = std::variant<std::string_view, detail::FieldName, std::size_t>;
  struct Level {
    const Level* outer;
    Name name;
  };

  // The memory of a struct that is about to be walked, and of a member that it leaves out.
  virtual void on_struct(std::span<const std::byte> /*bytes*/) {}
  virtual void on_left_out(std::span<const std::byte> /*bytes*/) {}

  template <class T>
  static std::span<const std::byte> bytes_of(const T& object) {
    return {reinterpret_cast<const std::byte*>(std::addressof(object)), sizeof(T)};
  }

  template <class T>
  void begin_struct(T& object) {
    if constexpr (!std::is_empty_v<T>) on_struct(bytes_of(object));
    if constexpr (requires { object.reprise_left_out(); }) {
      std::apply([this](auto&... member) { (this->on_left_out(bytes_of(member)), ...); },
                 object.reprise_left_out());
    }
  }

  template <class T>
  void enter(const Name& name, T& field) {
    const Level level{level_, name};
    struct Leave {
      const Level*& current;
      ~Leave() { current = current->outer; }
    };
    const Leave leave{level_ = &level};
    walk(field);
  }

  template <class T>
  void value(const T& number) {
    on_value(std::as_bytes(std::span(&number, 1)));
  }

  const Level* level_ = nullptr;
};

template <class T>
void FieldVisitor::walk(T& object) {
  static_assert(
      detail::Walkable<std::remove_const_t<T>>,
      "Reprise: this type does not list its members. Add REPRISE_FIELDS(a, b, ...) to its "
      "public part, naming its layers and parameters. The type is the T shown here.");
  if constexpr (std::is_const_v<T>) {
    walk(const_cast<std::remove_const_t<T>&>(object));  // Only readers are given const objects.
  } else if constexpr (std::same_as<T, Tensor>) {
    on_tensor(object);
  } else if constexpr (std::same_as<T, Parameter>) {
    if (object.defined()) on_parameter(object);
  } else if constexpr (std::same_as<T, Buffer>) {
    if (object.defined()) on_buffer(object);
  } else if constexpr (detail::VisitsItself<T>) {
    begin_struct(object);
    object.visit_fields(*this);
  } else if constexpr (detail::HasFields<T>) {
    begin_struct(object);
    detail::for_each_field(object,
                           [&](detail::FieldName name, auto& field) { enter(name, field); });
  } else if constexpr (detail::HostValue<T>) {
    value(object);
  } else if constexpr (detail::kIsInstance<T, std::optional> ||
                       detail::kIsInstance<T, std::unique_ptr>) {
    value(static_cast<bool>(object));
    if (object) walk(*object);
  } else if constexpr (detail::kIsInstance<T, std::variant>) {
    value(object.index());
    std::visit([&](auto& held) { this->walk(held); }, object);
  } else if constexpr (requires { typename T::mapped_type; }) {
    value(object.size());
    for (auto& [key, item] : object) {
      walk(key);
      enter(std::string_view(key), item);
    }
  } else if constexpr (requires { std::begin(object); }) {
    value(std::size(object));
    std::size_t position = 0;
    for (auto&& item : object) enter(position++, item);
  } else if constexpr (detail::TupleLike<T>) {
    [[maybe_unused]] std::size_t position = 0;
    std::apply([&](auto&... item) { (enter(position++, item), ...); }, object);
  }
}

/// A reference to a model of any type, for a function that only reads its fields.
class ConstModelRef {
 public:
  template <detail::MaybeModel Model>
  ConstModelRef(const Model& model)
      : model_(&model), walk_([](const void* erased, FieldVisitor& visitor) {
          visitor.walk(*static_cast<const Model*>(erased));
        }) {}

  void accept(FieldVisitor& visitor) const { walk_(model_, visitor); }

 private:
  const void* model_;
  void (*walk_)(const void*, FieldVisitor&);
};

/// A reference to a model of any type, for a function that changes its fields.
class ModelRef : public ConstModelRef {
 public:
  template <detail::MaybeModel Model>
    requires(!std::is_const_v<Model>)
  ModelRef(Model& model) : ConstModelRef(model) {}
};

namespace detail {

/// The vector in which a layer keeps its parts. They lie on the heap, so `check_fields` could not
/// otherwise tell that a forgotten layer holds any.
template <class T>
class LayerList : public std::vector<T>, public Located {
 public:
  LayerList() : Located(&walk) {}
  LayerList(std::vector<T> items) : std::vector<T>(std::move(items)), Located(&walk) {}

 private:
  static void walk(const Located& self, FieldVisitor& visitor) {
    visitor.walk(static_cast<const LayerList&>(self));
  }
};

/// Throws if the walk misses a parameter or a buffer that lies inside `model`, or meets a tracked
/// tensor, which no optimizer would train.
void check_fields(const char* op, ConstModelRef model);

/// Moves every parameter, buffer and tensor of `model`; all of them or, on failure, none.
void move_fields(ModelRef model, Device device);

}  // namespace detail
}  // namespace reprise
