#pragma once

#include <filesystem>
#include <fstream>
#include <string_view>

namespace reprise::detail {

/// A file that takes the place of `target` once it is whole, and is otherwise removed.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& target);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  void write(std::string_view bytes);
  void commit();

  [[noreturn]] void fail_with(std::string_view cause) const;

 private:
  void check(bool has_succeeded) const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::ofstream out_;
};

}  // namespace reprise::detail
