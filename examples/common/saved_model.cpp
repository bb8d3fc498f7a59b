// Writes a model's flags and names as metadata, and applies them when it is loaded.
#include "common/saved_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <sstream>
#include <utility>

#include "reprise/core/creation.h"
#include "reprise/nn/state.h"

namespace examples {
namespace {

using namespace reprise;

/// ASCII's unit separator, which ends each name of a list.
constexpr char kEndOfName = '\x1F';

bool is_saved(Role role) { return role == Role::model || role == Role::remembered; }

}  // namespace

Metadata describe_model(const CommandLine& flags, const std::map<std::string, Names>& lists) {
  Metadata metadata;
  for (const auto& [flag, text, role] : flags.states()) {
    if (is_saved(role) && !text.empty()) metadata[flag] = text;
  }
  for (const auto& [list, names] : lists) {
    for (const std::string& name : names) metadata[list] += name + kEndOfName;
  }
  return metadata;
}

SavedModel::SavedModel(std::string file, const CommandLine& flags, bool all_are_given)
    : file_(std::move(file)), metadata_(file_.empty() ? Metadata() : load_metadata(file_)) {
  for (const auto& [flag, asked, role] : flags.states()) {
    const auto saved = metadata_.find(flag);
    if (!is_saved(role) || saved == metadata_.end() || saved->second == asked) continue;
    if ((all_are_given || flags.has(flag)) && asked != "auto") {
      if (role == Role::remembered) continue;
      throw Error(
          fmt::format("{0} was trained with {1} {2}, but this run asks for {3}. Pass {1} {2}.",
                      file_, flag, saved->second, asked));
    }
    if (!flags.set(flag, saved->second)) {
      throw Error(fmt::format("{}: it was saved with {} {:?}, which this program does not take.",
                              file_, flag, saved->second));
    }
  }
}

Names SavedModel::list(const std::string& name) const {
  Names names;
  const auto saved = metadata_.find(name);
  std::istringstream text(saved == metadata_.end() ? "" : saved->second);
  for (std::string next; std::getline(text, next, kEndOfName);) names.push_back(next);
  return names;
}

std::vector<std::int64_t> SavedModel::match(const std::string& name, Names& found) const {
  constexpr std::size_t kShown = 12;
  Names known = list(name);
  std::vector<std::int64_t> positions(found.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (known.empty() || known == found) return positions;
  for (std::size_t i = 0; i < found.size(); ++i) {
    positions[i] = std::ranges::find(known, found[i]) - known.begin();
    if (positions[i] < std::ssize(known)) continue;
    throw Error(
        fmt::format("the data has {:?} among its {}, but {} knows only {}{}. Rename it, or train "
                    "without --load.",
                    found[i], name, file_, std::span(known).first(std::min(kShown, known.size())),
                    known.size() > kShown ? " and more" : ""));
  }
  found = std::move(known);
  return positions;
}

void SavedModel::load_into(ModelRef model) const {
  if (!file_.empty()) nn::load(model, file_);
}

Tensor renumbered(const Tensor& labels, const std::vector<std::int64_t>& positions) {
  auto values = labels.to_vector<std::int64_t>();
  for (std::int64_t& label : values) label = label < 0 ? label : positions[label];
  return tensor(values);
}

}  // namespace examples
