// Tokenizes texts, and packs them into batches whose sizes fall into buckets.
#include "corpus.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace examples::text {
namespace {

using namespace reprise;

/// The rows of a batch with this many tokens. There are 16 sizes from each power of two to the
/// next, so an epoch needs only a few compiled plans, and a batch is about 2 % filling.
std::int64_t bucket_for(std::int64_t tokens) {
  constexpr std::uint64_t kSizesPerOctave = 16;
  constexpr std::uint64_t kLeastStep = 32;
  const auto step = static_cast<std::int64_t>(
      std::max(std::bit_floor(static_cast<std::uint64_t>(tokens)) / kSizesPerOctave, kLeastStep));
  return (tokens + step - 1) / step * step;
}

}  // namespace

Corpus::Corpus(std::vector<Ids> texts, std::vector<std::int64_t> labels)
    : texts_(std::move(texts)), labels_(std::move(labels)) {}

Corpus::Corpus(const data::LabeledText& texts, const data::Tokenizer& tokenizer,
               std::int64_t max_length, bool keeps_separator)
    : texts_(texts.texts.size()), labels_(texts.labels), names_(texts.ids) {
  constexpr std::int64_t kTextsPerTask = 256;
  kernels::parallel_for(size(), kTextsPerTask, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const Ids ids = tokenizer.encode(
          texts.texts[i], {keeps_separator ? std::optional(max_length) : std::nullopt});
      texts_[i].assign(ids.begin(), ids.begin() + std::min(std::ssize(ids), max_length));
    }
  });
}

std::int64_t Corpus::tokens() const {
  return std::transform_reduce(texts_.begin(), texts_.end(), std::int64_t{0}, std::plus(),
                               [](const Ids& ids) { return std::ssize(ids); });
}

void Corpus::add_to(Fingerprint& data) const {
  for (const Ids& ids : texts_) data.add_numbers(std::span(ids));
  data.add_numbers(std::span(labels_));
}

CountedBatch Corpus::batch(data::Indices indices) const {
  Ids ids;
  Ids positions;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> labels;
  std::vector<Row> rows;
  for (const std::int64_t index : indices) {
    ids.insert(ids.end(), texts_[index].begin(), texts_[index].end());
    positions.resize(ids.size());
    std::iota(positions.begin() + offsets.back(), positions.end(), 0);
    offsets.push_back(std::ssize(ids));
    labels.push_back(labels_[index]);
    rows.push_back({names_.empty() ? "" : names_[index], labels_[index]});
  }
  ids.resize(bucket_for(offsets.back()));
  positions.resize(ids.size());
  return {{tensor(ids), tensor(positions), tensor(offsets), tensor(labels)},
          offsets.back(),
          std::move(rows)};
}

}  // namespace examples::text
