// A YAML file of settings, read so that every error names the file, the line and the key.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace examples::runoff {

/// A key with its value, or an item of a list or map under that key.
struct Setting {
  enum class Kind : std::uint8_t { unset, scalar, list, map };

  std::string place;  ///< "file:line"
  std::string key;
  Kind kind = Kind::unset;  ///< `null`, `None` and no value at all are unset.
  std::string scalar = {};
  std::vector<Setting> items = {};  ///< A map's are its keys and values in turn.

  bool is_set() const { return kind != Kind::unset; }
  /// Whether it is unset, false, zero or empty.
  bool is_off() const;

  // These throw unless the value has that form. A list of one stands for its item, and the reverse.
  const std::string& text() const;
  std::vector<std::string> texts() const;
  double number(double least, double most) const;
  std::int64_t whole(std::int64_t least, std::int64_t most) const;
  /// The value in lower case. `choices` is as in "mse|rmse".
  std::string choice(std::string_view choices) const;

  [[noreturn]] void fail(std::string_view cause) const;
};

/// The file's top-level keys, in order. Throws if one is there twice.
std::vector<Setting> read_settings(const std::filesystem::path& path);

/// In quotes, for a YAML file.
std::string yaml_string(const std::string& text);

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

}  // namespace examples::runoff
