// reprise-emulator-check. In the build it checks that every kernel's PTX can be emulated, and after
// a test run that every kernel and listed vendor call has run (coverage).
#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <filesystem>
#include <fstream>
#include <set>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "ptx/fatbin.h"
#include "ptx/module.h"
#include "ptx/translator.h"

namespace reprise::emulator {
namespace {

constexpr std::string_view kUsage = R"(usage:
  reprise-emulator-check translate LIST OBJECT...
      Fails unless every kernel in the object files can be emulated, and writes their names to LIST.
  reprise-emulator-check coverage LIST FOLDER [VENDOR_CALL...]
      Fails unless the records in FOLDER have every kernel in LIST, and every vendor call given.
)";

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(fmt::format("cannot read {}", path.string()));
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

void add_lines(const std::filesystem::path& path, std::set<std::string>& lines) {
  std::istringstream text(read_file(path));
  for (std::string line; std::getline(text, line);) lines.insert(line);
}

// Goes on after a kernel fails, so that one build shows all that is missing.
bool translate_object(const std::string& path, std::string& kernels) {
  const std::string object = read_file(path);
  const char* const fatbin = fatbin_in_object(object);
  if (fatbin == nullptr) return true;
  const Module module = parse_module(ptx_in_fatbin(fatbin));
  bool succeeded = true;
  for (const auto& [symbol, function] : module.functions) {
    if (!function.is_kernel) continue;
    try {
      translate_kernel(module, symbol, [](const Variable&) { return Address{0}; });
      kernels += fmt::format("{}\n", symbol);
    } catch (const UnsupportedPtx& error) {
      fmt::print(stderr, "{}.\n", error.what());
      succeeded = false;
    }
  }
  return succeeded;
}

bool translate(const std::string& list, std::span<const std::string> objects) {
  std::string kernels;
  bool succeeded = true;
  for (const std::string& path : objects) {
    try {
      succeeded &= translate_object(path, kernels);
    } catch (const UnsupportedPtx& error) {
      throw std::runtime_error(fmt::format("{}: {}", path, error.what()));
    }
  }
  if (succeeded && !(std::ofstream(list) << kernels)) {
    throw std::runtime_error(fmt::format("cannot write {}", list));
  }
  return succeeded;
}

bool check_coverage(const std::string& list, const std::string& folder,
                    std::span<const std::string> vendor_calls) {
  std::set<std::string> wanted(vendor_calls.begin(), vendor_calls.end());
  add_lines(list, wanted);
  std::set<std::string> used;
  if (std::filesystem::exists(folder)) {
    for (const auto& record : std::filesystem::directory_iterator(folder)) add_lines(record, used);
  }
  std::size_t missing = 0;
  for (const std::string& symbol : wanted) {
    if (used.contains(symbol)) continue;
    fmt::print("never ran: {}\n", demangle(symbol));
    ++missing;
  }
  fmt::print("{} of {} kernels and vendor calls ran.\n", wanted.size() - missing, wanted.size());
  return missing == 0;
}

int run(std::span<const std::string> arguments) {
  if (arguments.size() >= 3 && arguments[0] == "translate") {
    return translate(arguments[1], arguments.subspan(2)) ? 0 : 1;
  }
  if (arguments.size() >= 3 && arguments[0] == "coverage") {
    return check_coverage(arguments[1], arguments[2], arguments.subspan(3)) ? 0 : 1;
  }
  fmt::print(stderr, "{}", kUsage);
  return 2;
}

}  // namespace
}  // namespace reprise::emulator

int main(int argc, char** argv) {
  try {
    return reprise::emulator::run(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    fmt::print(stderr, "reprise-emulator-check: {}.\n", error.what());
    return 1;
  }
}
