// Text helpers that no locale affects.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace reprise::detail {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }

std::string_view trim(std::string_view text);
/// Changes ASCII letters only.
std::string lower_case(std::string_view text);
/// The form in which column names are compared: "Node ID" and "node_id" both give "nodeid".
std::string fold_name(std::string_view name);

/// Unicode's composed form (NFC), so that a name from macOS equals the same name from elsewhere.
/// What is not UTF-8 stays as it is.
std::string composed(std::string_view text);
/// A class's name without the slips of a hand: letter case, a final period, and forms that only
/// look different, such as full-width letters and no-break spaces (Unicode's NFKC_Casefold).
std::string fold_class_name(std::string_view name);

/// Whether this is well-formed UTF-8 without a NUL.
bool is_text(std::string_view text);

/// For a message: in quotes, cut if it is long, and with what cannot be printed escaped.
std::string excerpt(std::string_view text);
/// For a message: the first few, as `"a", "b" and 7 more`.
std::string excerpts(std::span<const std::string> texts);

}  // namespace reprise::detail
