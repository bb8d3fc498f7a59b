// Applies the renaming options of a load.
#include "state/renaming.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "reprise/core/detail/regex.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/error.h"

namespace reprise::detail {
namespace {

/// `firsts` are the names that renaming has made end in [0].
void join_parts(TensorMap& state, const std::vector<std::string>& firsts,
                std::vector<std::string>& problems) {
  for (const std::string& first : firsts) {
    const std::string name = first.substr(0, first.rfind('['));
    std::vector<Tensor> parts;
    while (auto part = state.extract(fmt::format("{}[{}]", name, parts.size()))) {
      parts.push_back(std::move(part.mapped()));
    }
    try {
      if (state.emplace(name, cat(parts)).second) continue;
      problems.push_back(fmt::format("{} is there both whole and in parts", name));
    } catch (const Error& error) {
      problems.push_back(fmt::format("the parts of {} do not fit: {}", name, error.what()));
    }
  }
}

}  // namespace

TensorMap renamed(TensorMap state, const nn::LoadOptions& options,
                  std::vector<std::string>& problems) {
  std::vector<Regex> patterns;
  patterns.reserve(options.rename_patterns.size());
  for (const nn::Rename& rule : options.rename_patterns) patterns.emplace_back(rule.from);
  const Regex transposed(options.transpose), ignored(options.ignore);

  TensorMap result;
  std::vector<std::string> firsts;
  for (auto& entry : state) {
    const auto rule = std::ranges::find_if(
        options.rename, [&](const nn::Rename& r) { return entry.first.starts_with(r.from); });
    std::string name = entry.first;
    if (rule != options.rename.end()) name.replace(0, rule->from.size(), rule->to);
    for (std::size_t i = 0; i < patterns.size(); ++i) {
      name = patterns[i].replace(name, options.rename_patterns[i].to);
    }
    if (!options.ignore.empty() && ignored.occurs_in(name)) continue;
    Tensor x = std::move(entry.second);
    if (!options.transpose.empty() && x.defined() && x.rank() == 2 && transposed.occurs_in(name)) {
      x = transpose(x);
    }
    if (!result.emplace(name, std::move(x)).second) {
      problems.push_back(fmt::format("{} is there twice after the renaming", name));
    } else if (name.ends_with("[0]") && !entry.first.ends_with("[0]")) {
      firsts.push_back(name);
    }
  }
  join_parts(result, firsts, problems);
  return result;
}

}  // namespace reprise::detail
