// Errors with formatted messages. For source files only: it brings in fmt.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string_view>
#include <utility>

#include "reprise/kernels/device.h"
#include "reprise/kernels/dims.h"
#include "reprise/kernels/dtype.h"
#include "reprise/kernels/error.h"

namespace reprise::detail {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// Out of line, or every source would compile fmt's writers again.
fmt::format_context::iterator write_text(std::string_view text, fmt::format_context& output);

template <class T>
struct FormatByToString {
  constexpr auto parse(fmt::format_parse_context& input) { return input.begin(); }
  auto format(const T& value, fmt::format_context& output) const {
    return write_text(to_string(value), output);
  }
};

}  // namespace reprise::detail

template <>
struct fmt::formatter<reprise::Dims> : reprise::detail::FormatByToString<reprise::Dims> {};
template <>
struct fmt::formatter<reprise::DType> : reprise::detail::FormatByToString<reprise::DType> {};
template <>
struct fmt::formatter<reprise::Device> : reprise::detail::FormatByToString<reprise::Device> {};
template <>
struct fmt::formatter<reprise::Scalar> : reprise::detail::FormatByToString<reprise::Scalar> {};
