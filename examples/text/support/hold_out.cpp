// Splits the test texts off, by their hash or by their position.
#include "hold_out.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/fingerprint.h"
#include "reprise/data/data.h"

namespace examples::text {

using namespace reprise;

data::LabeledText hold_out(data::LabeledText& texts, HoldOut how, std::uint64_t tenth) {
  const std::int64_t count = std::ssize(texts.texts);
  std::vector<std::vector<std::int64_t>> rows(2);
  if (how == HoldOut::by_position) rows = data::random_split(count, {0.9, 0.1});
  for (std::int64_t row = 0; how == HoldOut::by_text && row < count; ++row) {
    // The low bits of FNV depend on few bits of the text.
    const bool is_held_out = (Fingerprint().add(texts.texts[row]).value() >> 20) % 10 == tenth;
    rows[is_held_out ? 1 : 0].push_back(row);
  }
  std::vector<data::LabeledText> parts(
      2, {.class_names = texts.class_names, .id_column = texts.id_column});
  for (std::size_t part = 0; part < parts.size(); ++part) {
    if (part == 1) std::ranges::sort(rows[part]);  // Predictions are in the order of the file.
    for (const std::int64_t row : rows[part]) {
      parts[part].ids.push_back(std::move(texts.ids[row]));
      parts[part].texts.push_back(std::move(texts.texts[row]));
      parts[part].labels.push_back(texts.labels[row]);
    }
  }
  texts = std::move(parts[0]);
  return std::move(parts[1]);
}

}  // namespace examples::text
