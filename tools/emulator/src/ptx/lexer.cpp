// The PTX lexer's scanning of words, numbers, comments and braced blocks.
#include "ptx/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "isa/statement.h"

namespace reprise::emulator {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

// The position just after the next `terminator`, or the end.
std::size_t after(std::string_view text, std::string_view terminator, std::size_t from) {
  const std::size_t found = text.find(terminator, from);
  return found == std::string_view::npos ? text.size() : found + terminator.size();
}

std::size_t token_length(std::string_view text) {
  if (text.empty()) return 0;
  if (text[0] == '"') return after(text, "\"", 1);
  std::size_t length = 0;
  while (length < text.size() && is_word_character(text[length])) {
    ++length;
    if (text.substr(length).starts_with("::")) length += 2;
  }
  return std::max<std::size_t>(length, 1);
}

}  // namespace

std::string_view Lexer::next() {
  skip_blanks_and_comments();
  const std::string_view token = rest_.substr(0, token_length(rest_));
  rest_.remove_prefix(token.size());
  return std::exchange(token_, token);
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) throw UnsupportedPtx(fmt::format("expected '{}', found '{}'", token, token_));
}

bool Lexer::at_number() const { return token_.find_first_of("-0123456789") == 0; }

std::uint64_t Lexer::number() {
  const bool negative = accept("-");
  const std::string_view token = next();
  std::string_view digits = token;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  int base = digits.starts_with('0') ? 8 : 10;
  if (base == 8 && digits.find_first_of("xXfFdD") == 1) {
    digits.remove_prefix(2);
    base = 16;
  }
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc{} || end != digits.end()) {
    throw UnsupportedPtx(fmt::format("expected a number, found '{}'", token));
  }
  return negative ? 0 - value : value;
}

std::string_view Lexer::block() {
  if (token_ != "{") expect("{");
  const char* const begin = token_.data();
  std::size_t length = 0;
  for (int depth = 1; depth > 0; ++length) {
    if (length == rest_.size()) throw UnsupportedPtx("a '{' is never closed");
    if (rest_[length] == '{') ++depth;
    if (rest_[length] == '}') --depth;
  }
  rest_.remove_prefix(length);
  next();
  return {begin, length + 1};
}

void Lexer::skip_blanks_and_comments() {
  while (!rest_.empty()) {
    if (std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
      rest_.remove_prefix(1);
    } else if (rest_.starts_with("//")) {
      rest_.remove_prefix(after(rest_, "\n", 2));
    } else if (rest_.starts_with("/*")) {
      rest_.remove_prefix(after(rest_, "*/", 2));
    } else {
      return;
    }
  }
}

}  // namespace reprise::emulator
