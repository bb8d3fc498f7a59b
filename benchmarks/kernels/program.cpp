// Turns shapes into benchmarks: the built-in ones, or those that the command line names.
#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <string_view>

#include "kernels/kernels.h"

namespace bench {
namespace {

constexpr std::int64_t kLargestSize = (std::int64_t{1} << 31) - 1;

std::vector<Family> all_families() {
  std::vector<Family> all;
  for (const auto& families : {gemm_families(), conv_families(), sparse_families(), hub_families(),
                               layer_families(), streaming_families()}) {
    all.insert(all.end(), families.begin(), families.end());
  }
  return all;
}

std::string name_of(std::string form, const Sizes& sizes) {
  for (const std::int64_t size : sizes) {
    const std::size_t start = form.find('<');
    form.replace(start, form.find('>') + 1 - start, std::to_string(size));
  }
  return form;
}

/// Nothing unless the text is the form with a positive number for each <name>.
std::optional<Sizes> sizes_in(std::string_view text, std::string_view form) {
  Sizes sizes;
  for (std::size_t start = form.find('<'); start != std::string_view::npos;
       start = form.find('<')) {
    if (!text.starts_with(form.substr(0, start))) return std::nullopt;
    std::int64_t& size = sizes.emplace_back(0);
    const char* end = std::from_chars(text.data() + start, text.data() + text.size(), size).ptr;
    if (size < 1 || size > kLargestSize) return std::nullopt;
    text.remove_prefix(end - text.data());
    form.remove_prefix(form.find('>') + 1);
  }
  return text == form ? std::optional(sizes) : std::nullopt;
}

std::string usage(const std::vector<Family>& families) {
  std::string text =
      "usage: bench_kernels [SHAPE...] [--benchmark_filter=REGEX] [--benchmark_min_time=SECONDS]\n"
      "Without a SHAPE it times the built-in ones. A SHAPE is one of these, with numbers from 1:\n";
  for (const Family& family : families) text += fmt::format("  {}\n", family.form);
  return text;
}

}  // namespace

int run_kernels(int argc, char** argv) {
  const std::vector<Family> families = all_families();
  std::vector<char*> flags{argv[0]};
  std::vector<std::pair<const Family*, Sizes>> shapes;
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (argument == "--help") fmt::print("{}\n", usage(families));
    if (argument.starts_with("-")) {
      flags.push_back(argv[i]);
      continue;
    }
    const std::size_t known = shapes.size();
    for (const Family& family : families) {
      if (const auto sizes = sizes_in(argument, family.form)) shapes.emplace_back(&family, *sizes);
    }
    if (shapes.size() > known) continue;
    fmt::print(stderr, "bench_kernels: \"{}\" is not a shape.\n{}", argument, usage(families));
    return 2;
  }
  if (shapes.empty()) {
    for (const Family& family : families) {
      for (const Sizes& sizes : family.built_in) shapes.emplace_back(&family, sizes);
    }
  }
  return run(static_cast<int>(flags.size()), flags.data(), [&] {
    for (const auto& [family, sizes] : shapes) family->add(name_of(family->form, sizes), sizes);
  });
}

}  // namespace bench
