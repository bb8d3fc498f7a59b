// Checkpoints for resuming training: models, optimizers, loaders and random state in one file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "reprise/core/random.h"
#include "reprise/core/tensor_files.h"
#include "reprise/core/walk.h"
#include "reprise/nn/optimizer.h"

namespace reprise {
namespace detail {

template <class T>
concept Seekable = requires(T& loader) { loader.seek({loader.position().epoch, loader.size()}); };

template <class T>
concept Seeded = requires(T& loader) { loader.restore_seed(loader.seed()); };

template <class T>
concept ListOfNumbers = std::is_arithmetic_v<typename T::value_type> && requires(T& list) {
  list.data();
  list.resize(0);
};

/// A number's type as the file states it: a kind ('f', 'i', 'u', 'b' for bool or 'c' for char) and
/// a size in bytes.
using NumberType = std::array<std::uint8_t, 2>;

template <class T>
constexpr NumberType number_type() {
  if constexpr (std::is_enum_v<T>) return number_type<std::underlying_type_t<T>>();
  if (std::is_same_v<T, bool>) return {'b', sizeof(T)};
  if (std::is_same_v<T, char>) return {'c', sizeof(T)};  // Its sign depends on the processor.
  if (std::is_floating_point_v<T>) return {'f', sizeof(T)};
  return {std::is_signed_v<T> ? std::uint8_t{'i'} : std::uint8_t{'u'}, sizeof(T)};
}

}  // namespace detail

namespace nn {

/// All that a run needs in order to go on as if it had never stopped. It refers to the things that
/// are added, which must stay where they are. This thread's generator is always part of it.
///
///     nn::Checkpoint checkpoint;
///     checkpoint.add_model("model", model).add("adam", adam).add("loader", loader);
///     if (std::filesystem::exists(file)) checkpoint.load(file);
///     ...
///     checkpoint.save(file);
class Checkpoint {
 public:
  Checkpoint();

  /// Adds the model's parameters, buffers and tensors, with their masks and their dense or sparse
  /// forms, and which are frozen.
  Checkpoint& add_model(const std::string& name, ModelRef model);
  /// Adds the optimizer's state and its count of updates, and so its place in its schedule. Also a
  /// number that `set_lr` was given; after a schedule, `update` throws until it is given one again.
  Checkpoint& add(const std::string& name, Optimizer& optimizer);
  Checkpoint& add(const std::string& name, Generator& generator);
  /// Loading replaces the whole map, with tensors on the CPU.
  Checkpoint& add(const std::string& name, TensorMap& tensors);

  /// Adds a loader's position and seed; a number, a string or a vector of numbers; or a struct that
  /// lists any of the things that `add` takes in REPRISE_FIELDS.
  template <class T>
    requires(!std::is_base_of_v<Optimizer, T>)
  Checkpoint& add(const std::string& name, T& value) {
    if constexpr (detail::Seekable<T>) {
      add_position(
          name,
          [&value] {
            Position position{value.position().epoch, value.position().batch, value.size()};
            if constexpr (detail::Seeded<T>) position[3] = static_cast<std::int64_t>(value.seed());
            return position;
          },
          [&value](const Position& position) {
            value.seek({position[0], position[1]});
            if constexpr (detail::Seeded<T>)
              value.restore_seed(static_cast<std::uint64_t>(position[3]));
          });
    } else if constexpr (detail::HasFields<T>) {
      detail::for_each_field(value, [&](detail::FieldName field, auto& member) {
        add(name + "." + std::string(field.text()), member);
      });
    } else if constexpr (detail::ListOfNumbers<T>) {
      add_list(
          name, detail::number_type<typename T::value_type>(),
          [&value] { return std::as_bytes(std::span(value)); },
          [&value](std::size_t count) {
            value.resize(count);
            return std::as_writable_bytes(std::span(value));
          });
    } else {
      static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T>,
                    "A checkpoint cannot hold this type. For tensors and layers, use add_model.");
      add_number(name, detail::number_type<T>(), std::as_writable_bytes(std::span(&value, 1)));
    }
    return *this;
  }

  /// An earlier file is replaced only once the new one is whole and on disk.
  void save(const std::filesystem::path& path) const;
  /// If the file is damaged or anything does not match, one error lists it all and nothing changes.
  void load(const std::filesystem::path& path);

 private:
  using Position =
      std::array<std::int64_t, 4>;  // The epoch, the batch, the batches in all, the seed.

  struct Part {
    std::function<TensorMap()> save;
    /// Checks what was saved, and returns the change that restores it.
    std::function<std::function<void()>(TensorMap)> prepare;
  };

  void add_part(const std::string& name, Part part);
  void add_generator(const std::string& name, const std::function<Generator&()>& generator);
  void add_position(const std::string& name, const std::function<Position()>& get,
                    const std::function<void(const Position&)>& seek);
  void add_number(const std::string& name, detail::NumberType type, std::span<std::byte> bytes);
  void add_list(const std::string& name, detail::NumberType type,
                const std::function<std::span<const std::byte>()>& get,
                const std::function<std::span<std::byte>(std::size_t)>& resize);

  std::map<std::string, Part> parts_;
};

}  // namespace nn
}  // namespace reprise
