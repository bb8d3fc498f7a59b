// Parses a list of injected faults, and decides which vendor calls they strike.
#include "runtime/faults.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <utility>

namespace reprise::emulator {
namespace {

// What comes before and after the first separator.
std::pair<std::string_view, std::string_view> split(std::string_view text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

}  // namespace

Faults::Faults(std::string_view text) {
  while (!text.empty()) {
    const auto [item, rest] = split(text, ',');
    faults_.push_back(parse(item));
    text = rest;
  }
}

Faults::Fault Faults::parse(std::string_view item) {
  const auto [name, kind] = split(item, ':');
  const std::string library(name);
  if (library == "cublasLt" || library == "cusparse" || library == "cudnn") {
    if (kind == "query") return {library, Kind::query};
    if (kind == "error") return {library, Kind::error};
    if (kind == "capture") return {library, Kind::capture};
    if (kind == "wrong") return {library, Kind::wrong};
    const auto [late, number] = split(kind, '=');
    std::size_t spared = 0;
    const auto [end, error] = std::from_chars(number.begin(), number.end(), spared);
    if (error == std::errc() && end == number.end()) {
      if (late == "late") return {library, Kind::error, spared};
      if (late == "late_capture") return {library, Kind::capture, spared};
    }
  }
  throw std::invalid_argument(fmt::format(
      "\"{}\" is not a fault; expected LIBRARY:KIND, with cublasLt, cusparse or cudnn, and query, "
      "error, capture, wrong, late=N or late_capture=N.",
      item));
}

bool Faults::has(Kind kind, std::string_view call) const {
  return std::ranges::any_of(faults_, [&](const Fault& fault) { return fault.is(kind, call); });
}

bool Faults::fails_query(std::string_view call) const { return has(Kind::query, call); }

bool Faults::spoils_results(std::string_view call) const { return has(Kind::wrong, call); }

bool Faults::fails_compute(std::string_view call) {
  for (Fault& fault : faults_) {
    if (fault.is(Kind::error, call) && ++fault.calls > fault.spared) return true;
  }
  return false;
}

bool Faults::breaks_capture(std::string_view call, const std::shared_ptr<Capture>& capture) {
  for (Fault& fault : faults_) {
    if (!fault.is(Kind::capture, call)) continue;
    if (fault.spared_captures.size() < fault.spared) fault.spared_captures.insert(capture);
    if (!fault.spared_captures.contains(capture)) return true;
  }
  return false;
}

Faults faults_from_environment() {
  const char* const text = std::getenv("REPRISE_EMULATED_FAULTS");
  try {
    return Faults(text != nullptr ? text : "");
  } catch (const std::invalid_argument& error) {
    // Exit, since an error code would look like a machine without a GPU, and tests would skip.
    fmt::print(stderr, "emulator: REPRISE_EMULATED_FAULTS: {}\n", error.what());
    std::_Exit(2);
  }
}

}  // namespace reprise::emulator
