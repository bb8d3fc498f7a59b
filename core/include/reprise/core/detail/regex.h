// Regular expressions, by PCRE2.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::detail {

/// Any number of threads may use one.
class Regex {
 public:
  /// `unicode` is for texts that the caller knows to be UTF-8.
  enum class Over : std::uint8_t { bytes, unicode };

  explicit Regex(std::string pattern, Over over = Over::bytes);

  bool occurs_in(std::string_view text) const;
  /// With every match replaced. In `replacement`, $1 stands for the first group.
  std::string replace(std::string_view text, std::string_view replacement) const;
  /// Appends the matches, and what lies between them, in order. None is empty.
  void isolate(std::string_view text, std::vector<std::string_view>& pieces) const;

 private:
  /// Throws for an error other than finding no match.
  void check(int status) const;

  std::string pattern_;
  std::shared_ptr<void> code_;
};

}  // namespace reprise::detail
