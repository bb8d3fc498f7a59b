// The calls of PCRE2.
#include "reprise/core/detail/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <utility>

#include "reprise/core/detail/printable.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

PCRE2_SPTR units_of(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

/// Holds where a match begins and ends.
auto make_match() {
  return std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)>(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
}

}  // namespace

Regex::Regex(std::string pattern, Over over) : pattern_(std::move(pattern)) {
  int status = 0;
  PCRE2_SIZE position = 0;
  pcre2_code* code = pcre2_compile(
      units_of(pattern_), pattern_.size(),
      over == Over::unicode ? PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C : PCRE2_NEVER_UTF,
      &status, &position, nullptr);
  if (code == nullptr) check(status);
  code_.reset(code, pcre2_code_free);
  if (over == Over::unicode) pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Only for speed.
}

void Regex::check(int status) const {
  if (status == PCRE2_ERROR_NOMATCH) return;
  std::array<char, 256> cause{};
  pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(cause.data()), cause.size());
  fail("the regular expression \"{}\" fails: {}.", printable(pattern_), cause.data());
}

bool Regex::occurs_in(std::string_view text) const {
  const int status = pcre2_match(static_cast<pcre2_code*>(code_.get()), units_of(text), text.size(),
                                 0, 0, make_match().get(), nullptr);
  if (status < 0) check(status);
  return status >= 0;
}

std::string Regex::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  int status = PCRE2_ERROR_NOMEMORY;
  PCRE2_SIZE length = text.size() + replacement.size() + 1;
  while (status == PCRE2_ERROR_NOMEMORY && length > result.size()) {
    result.resize(length);
    status = pcre2_substitute(
        static_cast<pcre2_code*>(code_.get()), units_of(text), text.size(), 0,
        PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_SUBSTITUTE_UNSET_EMPTY,
        nullptr, nullptr, units_of(replacement), replacement.size(),
        reinterpret_cast<PCRE2_UCHAR*>(result.data()), &length);
  }
  if (status < 0) check(status);
  result.resize(length);
  return result;
}

void Regex::isolate(std::string_view text, std::vector<std::string_view>& pieces) const {
  const auto match = make_match();
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
  std::size_t done = 0;
  while (done < text.size()) {
    const int status =
        pcre2_match(static_cast<pcre2_code*>(code_.get()), units_of(text), text.size(), done,
                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
    if (status < 0) {
      check(status);
      return pieces.push_back(text.substr(done));
    }
    if (ends[0] > done) pieces.push_back(text.substr(done, ends[0] - done));
    pieces.push_back(text.substr(ends[0], ends[1] - ends[0]));
    done = ends[1];
  }
}

}  // namespace reprise::detail
