// Trimming, case folding, Unicode normalisation and UTF-8 validation, with utf8proc beyond ASCII.
#include "tables/strings.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>

#include "reprise/core/detail/printable.h"

namespace reprise::detail {
namespace {

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// The bytes in the character that starts `text`, or 0 if that is a NUL or is not UTF-8.
std::size_t character_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  return code > 0 ? length : 0;
}

bool is_ascii_without_nul(std::string_view text) {
  // Without branches, so that it vectorises.
  unsigned char top_bits = 0;
  for (const unsigned char byte : text) top_bits |= byte | (byte - 1);
  return top_bits < 0x80;
}

/// What is not UTF-8 stays as it is.
std::string normalized(std::string_view text, unsigned options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(bytes_of(text), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  return length < 0 ? std::string(text) : std::string(result, result + length);
}

}  // namespace

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string fold_name(std::string_view name) {
  std::string result = lower_case(composed(name));
  std::erase_if(result, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  return result;
}

std::string fold_class_name(std::string_view name) {
  std::string folded(
      trim(is_ascii_without_nul(name)
               ? lower_case(name)
               : normalized(name, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE)));
  if (folded.size() > 1 && folded.ends_with('.')) folded.pop_back();
  return folded;
}

std::string composed(std::string_view text) {
  return is_ascii_without_nul(text) ? std::string(text) : normalized(text, 0);
}

bool is_text(std::string_view text) {
  if (is_ascii_without_nul(text)) return true;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kMaxBytes = 60;
  std::string result;
  while (!text.empty() && result.size() < kMaxBytes) {
    const std::size_t length = character_length(text);
    result += length > 0 ? printable(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return fmt::format("\"{}{}\"", result, text.empty() ? "" : "...");
}

std::string excerpts(std::span<const std::string> texts) {
  const std::size_t shown = std::min<std::size_t>(texts.size(), 12);
  std::string result;
  for (const std::string& text : texts.first(shown)) {
    if (!result.empty()) result += ", ";
    result += excerpt(text);
  }
  if (shown < texts.size()) result += fmt::format(" and {} more", texts.size() - shown);
  return result;
}

}  // namespace reprise::detail
