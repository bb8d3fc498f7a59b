// A hash of the training data, by which a resumed run knows that it has the same data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "reprise/core/tensor.h"

namespace examples {

/// A running FNV-1a hash, which is the same on every machine and in every release.
class Fingerprint {
 public:
  Fingerprint& add(std::string_view bytes);
  /// Adds the tensor's shape and values. The tensor may be undefined.
  Fingerprint& add(const reprise::Tensor& x);
  template <class T>
  Fingerprint& add_numbers(std::span<const T> numbers) {
    return add(
        std::string_view(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()));
  }
  /// Adds all files' names and sizes, and the contents of 64: reading all could take hours.
  Fingerprint& add_files(std::int64_t count,
                         const std::function<std::filesystem::path(std::int64_t)>& file);

  std::uint64_t value() const { return hash_; }

 private:
  std::uint64_t hash_ = 0xcbf29ce484222325;
};

}  // namespace examples
