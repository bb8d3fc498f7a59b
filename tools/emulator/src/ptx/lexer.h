// The PTX lexer, with one token of lookahead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace reprise::emulator {

/// Splits PTX into tokens: words (`ld.global.f32`, `%tid.x`, `0f3F800000`), quoted strings and
/// single punctuation marks. The token at the end is empty. Errors throw UnsupportedPtx.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { next(); }

  std::string_view peek() const { return token_; }
  std::string_view next();

  /// Consumes the next token if it is `token`.
  bool accept(std::string_view token);
  void expect(std::string_view token);

  bool at_number() const;
  /// The bits of an integer, which may be negative, or of a float in hexadecimal.
  std::uint64_t number();
  int integer() { return static_cast<int>(number()); }

  /// Consumes `{ ... }` and returns it, without the cost of splitting it into tokens.
  std::string_view block();

 private:
  void skip_blanks_and_comments();

  std::string_view token_;
  std::string_view rest_;
};

}  // namespace reprise::emulator
