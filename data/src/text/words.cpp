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

bool stands_alone(Character c) {
  const utf8proc_category_t category = utf8proc_category(c);
  return (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO) ||
         std::ranges::any_of(
             kIdeographs, [c](const auto& block) { return c >= block.first && c <= block.second; });
}

bool is_ignored(Character c) {
  constexpr Character kReplacement = 0xFFFD;
  const utf8proc_category_t category = utf8proc_category(c);
  return c == kReplacement || category == UTF8PROC_CATEGORY_CC ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
}

class Splitter {
 public:
  Splitter(bool lower_case, std::size_t bytes) : lower_case_(lower_case) {
    words_.reserve(bytes + bytes / 4);
  }

  void add_ascii(char c) {
    const bool is_capital = c >= 'A' && c <= 'Z';
    if (is_capital || (c >= 'a' && c <= 'z') || is_digit(c)) {
      release_marks();
      words_ += is_capital && lower_case_ ? static_cast<char>(c - 'A' + 'a') : c;
    } else if (is_blank(c) || c == '\n' || c == '\r') {
      end_word();
    } else if (c > ' ' && c <= '~') {
      end_word();
      words_ += c;
      end_word();
    }
  }

  void add(Character c) {
    if (is_ignored(c)) return;
    if (!lower_case_) return add_normalized(c);
    constexpr int kMostParts = 8;  // A canonical decomposition has at most 4.
    Character parts[kMostParts];
    const auto count = utf8proc_decompose_char(c, parts, kMostParts, UTF8PROC_DECOMPOSE, nullptr);
    for (const Character part : std::span(parts, static_cast<std::size_t>(count))) {
      const bool combines = utf8proc_get_property(part)->combining_class != 0;
      if (!combines) release_marks();
      if (utf8proc_category(part) == UTF8PROC_CATEGORY_MN) continue;
      combines ? marks_.push_back(part) : add_normalized(utf8proc_tolower(part));
    }
  }

  std::string finish() && {
    end_word();
    return std::move(words_);
  }

 private:
  void add_normalized(Character c) {
    if (c < 0x80) return add_ascii(static_cast<char>(c));
    const utf8proc_category_t category = utf8proc_category(c);
    if (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP) return end_word();
    const bool is_word = stands_alone(c);
    if (is_word) end_word();
    append(c);
    if (is_word) end_word();
  }

  void append(Character c) {
    utf8proc_uint8_t bytes[4];
    words_.append(bytes, bytes + utf8proc_encode_char(c, bytes));
  }

  /// Decomposing also puts a run of combining marks into the order of their classes.
  void release_marks() {
    if (marks_.empty()) return;
    std::ranges::stable_sort(marks_, {},
                             [](Character c) { return utf8proc_get_property(c)->combining_class; });
    for (const Character mark : marks_) append(mark);
    marks_.clear();
  }

  void end_word() {
    release_marks();
    if (!words_.empty() && words_.back() != ' ') words_ += ' ';
  }

  bool lower_case_;
  std::string words_;
  std::vector<Character> marks_;  // The few combining marks that are not accents, and so stay.
};

}  // namespace

std::string split_words(std::string_view text, bool lower_case) {
  Splitter splitter(lower_case, text.size());
  while (!text.empty()) {
    utf8proc_ssize_t length = 1;
    if (static_cast<unsigned char>(text[0]) < 0x80) {
      splitter.add_ascii(text[0]);
    } else {
      Character c = 0;
      length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                std::ssize(text), &c);
      if (length > 0) splitter.add(c);
    }
    text.remove_prefix(length > 0 ? static_cast<std::size_t>(length) : 1);
  }
  return std::move(splitter).finish();
}

}  // namespace reprise::detail
