// One libFuzzer program for all parsers; docs/internals/testing.md describes it.
//
//   fuzz                          lists the targets
//   fuzz --target=NAME FOLDER     adds that target's seeds to the folder, and searches from there
//   fuzz --target=NAME FILE       runs one input
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <span>

#include "fuzz/target.h"
#include "reprise/kernels/error.h"
#include "reprise/kernels/settings.h"
#include "support/files.h"

namespace reprise::fuzz {
namespace {

namespace fs = std::filesystem;

/// Stands between two files in an input.
constexpr std::string_view kBreak = "\n-8<-\n";
/// libFuzzer passes over flags with two dashes.
constexpr std::string_view kTargetFlag = "--target=";

class Harness {
 public:
  explicit Harness(Target target) : target_(std::move(target)) {}

  /// Throws what the parser throws.
  void read(std::string_view input) const {
    for (const std::string& file : target_.files) {
      const bool is_last = &file == &target_.files.back();
      const std::string_view bytes = is_last ? input : input.substr(0, input.find(kBreak));
      folder_.write(file, bytes);
      input.remove_prefix(std::min(bytes.size() + kBreak.size(), input.size()));
    }
    target_.read(folder_ / target_.files[0]);
  }

  /// A seed that is refused ends the program: the search would not get past the first check.
  void write_seeds(const fs::path& corpus) const {
    for (int number = 1; const Contents& seed : target_.seeds()) {
      const std::string input = fmt::to_string(fmt::join(seed, kBreak));
      read(input);
      std::ofstream(corpus / fmt::format("seed-{}", number++), std::ios::binary) << input;
    }
  }

 private:
  Target target_;
  test::TemporaryFolder folder_;
};

std::optional<Harness> harness;

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto& part : {data_targets(), tensor_targets(), example_targets()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

void start(std::span<char* const> arguments) {
  const std::vector<Target> targets = all_targets();
  const std::string_view flag = arguments.empty() ? "" : arguments[0];
  const auto chosen = std::ranges::find_if(targets, [&](const Target& target) {
    return flag == fmt::format("{}{}", kTargetFlag, target.name);
  });
  if (chosen == targets.end()) {
    if (!arguments.empty()) fmt::print(stderr, "Begin with {}NAME, for one of:\n", kTargetFlag);
    for (const Target& target : targets) fmt::print("{}\n", target.name);
    std::exit(arguments.empty() ? 0 : 2);
  }
  set_num_threads(1);
  const Harness& made = harness.emplace(*chosen);
  if (fs::is_directory(arguments.back())) made.write_seeds(arguments.back());
}

}  // namespace
}  // namespace reprise::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  reprise::fuzz::start(std::span(*argv, *argc).subspan(1));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    if (reprise::fuzz::harness) {
      reprise::fuzz::harness->read({reinterpret_cast<const char*>(bytes), size});
    }
  } catch (const reprise::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding.
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
