// Appends each newly used kernel or vendor call to this process's coverage file.
#include "runtime/coverage.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace reprise::emulator {

void Coverage::add(std::string_view symbol) {
  if (seen_.contains(symbol)) return;
  seen_.emplace(symbol);
  const char* const folder = std::getenv("REPRISE_EMULATED_COVERAGE");
  if (folder == nullptr) return;

  // The symbol is written at once, so that it survives a crash and a death test's child needs no
  // exit handler.
  const auto path = std::filesystem::path(folder) / fmt::format("{}.txt", getpid());
  std::error_code reported_below;
  std::filesystem::create_directories(folder, reported_below);
  if (!(std::ofstream(path, std::ios::app) << symbol << '\n')) {
    fmt::print(stderr, "emulator: cannot write {}.\n", path.string());
  }
}

}  // namespace reprise::emulator
