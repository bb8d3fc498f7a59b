// BERT's text normalisation and word splitting, on utf8proc's Unicode tables.
#include "text/words.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "tables/strings.h"

namespace reprise::detail {
namespace {

using Character = utf8proc_int32_t;

/// The blocks that Hugging Face's tokenizer counts. Kana and Hangul are not among them.
constexpr std::pair<Character, Character> kIdeographs[] = {
    {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
    {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};

bool is_ideograph(Character c) {
  return std::ranges::any_of(
      kIdeographs, [c](const auto& block) { return c >= block.first && c <= block.second; });
}

bool is_punctuation(Character c) {
  if (c < 0x80) {  // Here symbols count too.
    const Character small = c | 0x20;
    return c > ' ' && (small < 'a' || small > 'z') && !is_digit(static_cast<char>(c));
  }
  const utf8proc_category_t category = utf8proc_category(c);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool is_white_space(Character c) {
  const utf8proc_category_t category = utf8proc_category(c);
  return (c >= '\t' && c <= '\r') || c == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/// The first character and its length. A byte that is not UTF-8 gives -1.
std::pair<Character, std::size_t> first_character(std::string_view text) {
  if (static_cast<unsigned char>(text[0]) < 0x80) return {text[0], 1};
  Character c = -1;
  const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &c);
  return {c, length > 0 ? length : 1};
}

bool is_ignored(Character c) {
  constexpr Character kReplacement = 0xFFFD;
  const utf8proc_category_t category = utf8proc_category(c);
  return c == kReplacement || category == UTF8PROC_CATEGORY_CC ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
}

class Normalizer {
 public:
  Normalizer(Casing casing, std::size_t bytes) : casing_(casing) { text_.reserve(bytes); }

  void add(Character c) {
    if (c < 0x80) return add_ascii(c);
    if (is_ignored(c)) return;
    if (is_white_space(c)) return add_ascii(' ');
    const bool stands_alone = is_ideograph(c);
    if (stands_alone) add_ascii(' ');
    casing_.strips_accents ? add_without_accents(c) : add_letter(c);
    if (stands_alone) add_ascii(' ');
  }

  std::string finish() && {
    release_marks();
    return std::move(text_);
  }

 private:
  void add_ascii(Character c) {
    if (c == '\t' || c == '\n' || c == '\r') c = ' ';
    if (c < ' ' || c > '~') return;
    release_marks();
    text_ += static_cast<char>(casing_.lowers && c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
  }

  void add_without_accents(Character c) {
    constexpr int kMostParts = 8;  // A canonical decomposition has at most 4.
    Character parts[kMostParts];
    const auto count = utf8proc_decompose_char(c, parts, kMostParts, UTF8PROC_DECOMPOSE, nullptr);
    for (const Character part : std::span(parts, static_cast<std::size_t>(count))) {
      const bool combines = utf8proc_get_property(part)->combining_class != 0;
      if (!combines) release_marks();
      if (utf8proc_category(part) == UTF8PROC_CATEGORY_MN) continue;
      combines ? marks_.push_back(part) : add_letter(part);
    }
  }

  void add_letter(Character c) {
    constexpr Character kDottedI = 0x130, kDotAbove = 0x307;  // Its small form has two characters.
    append(casing_.lowers ? utf8proc_tolower(c) : c);
    if (casing_.lowers && c == kDottedI) append(kDotAbove);
  }

  void append(Character c) {
    utf8proc_uint8_t bytes[4];
    text_.append(bytes, bytes + utf8proc_encode_char(c, bytes));
  }

  /// Decomposing also puts a run of combining marks into the order of their classes.
  void release_marks() {
    if (marks_.empty()) return;
    std::ranges::stable_sort(marks_, {},
                             [](Character c) { return utf8proc_get_property(c)->combining_class; });
    for (const Character mark : marks_) append(mark);
    marks_.clear();
  }

  Casing casing_;
  std::string text_;
  std::vector<Character> marks_;  // The few combining marks that are not accents, and so stay.
};

}  // namespace

std::string normalize_as_bert(std::string_view text, Casing casing) {
  Normalizer normalizer(casing, text.size());
  while (!text.empty()) {
    const auto [c, length] = first_character(text);
    normalizer.add(c);
    text.remove_prefix(length);
  }
  return std::move(normalizer).finish();
}

std::string_view take_word(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  std::size_t end = 0;
  while (end < text.size() && text[end] != ' ') {
    const auto [c, length] = first_character(text.substr(end));
    const bool is_mark = is_punctuation(c);
    if (!is_mark || end == 0) end += length;
    if (is_mark) break;
  }
  const std::string_view word = text.substr(0, end);
  text.remove_prefix(end);
  return word;
}

std::size_t character_length(std::string_view text) {
  const auto [c, length] = first_character(text);
  return c < 0 ? 0 : length;
}

std::string_view strip_left(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).first)) {
    text.remove_prefix(first_character(text).second);
  }
  return text;
}

std::string_view strip_right(std::string_view text) {
  while (!text.empty()) {
    std::size_t last = text.size() - 1;
    while (last > 0 && is_continuation(text[last])) --last;
    if (!strip_left(text.substr(last)).empty()) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace reprise::detail
