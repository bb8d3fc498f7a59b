// Fits the scaling of the attributes, and keeps it among a saved model's lists.
#include "features.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace examples::gin {
namespace {

using namespace reprise;

Tensor numbers_in(const SavedModel& saved, const std::string& list, std::size_t count) {
  const Names texts = saved.list(list);
  if (texts.empty()) return {};
  std::vector<float> numbers(count);
  for (std::size_t i = 0; i < count; ++i) {
    if (i < texts.size() &&
        std::from_chars(texts[i].data(), texts[i].data() + texts[i].size(), numbers[i]).ec ==
            std::errc()) {
      continue;
    }
    throw Error(
        fmt::format("the model of --load is damaged: its {} are not {} numbers.", list, count));
  }
  return tensor(numbers);
}

}  // namespace

Features Features::of(const SavedModel& saved) {
  const Names names = saved.list("features");
  return {names, numbers_in(saved, "means", names.size()),
          numbers_in(saved, "deviations", names.size())};
}

void Features::fit(const Samples& samples) {
  const auto count = std::ranges::count_if(
      names, [](const std::string& name) { return name.starts_with("attribute"); });
  if (count == 0) return;
  std::vector<Tensor> rows;
  for (const graph::GraphSample& one : samples) rows.push_back(slice(one.x, 1, 0, count));
  const Tensor attributes = cat(rows);
  const Tensor centre = reprise::mean(attributes, 0);
  const Tensor spread = sqrt(reprise::mean(square(attributes - centre), 0));
  const Tensor varies = amax(attributes, 0) > amin(attributes, 0);
  mean = cat({centre, zeros(std::ssize(names) - count)});
  deviation = cat({where(varies, spread, 1), ones(std::ssize(names) - count)});
}

void Features::add_to(std::map<std::string, Names>& lists) const {
  lists["features"] = names;
  if (!mean.defined()) return;
  for (const float value : mean.to_vector()) lists["means"].push_back(fmt::to_string(value));
  for (const float value : deviation.to_vector())
    lists["deviations"].push_back(fmt::to_string(value));
}

}  // namespace examples::gin
