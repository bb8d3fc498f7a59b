// Tokenized texts, as a data set.
#pragma once

#include <cstdint>
#include <vector>

#include "../model.h"
#include "common/classification.h"
#include "common/fingerprint.h"

namespace examples::text {

/// A batch, and what the host needs to know of it.
struct CountedBatch {
  Batch tensors;
  std::int64_t tokens = 0;  ///< Without the rows that fill up its bucket.
  std::vector<Row> rows = {};
  REPRISE_FIELDS(tensors)
};

/// Texts as ids, from which a loader makes packed batches.
class Corpus {
 public:
  using Ids = std::vector<std::int32_t>;

  Corpus(std::vector<Ids> texts, std::vector<std::int64_t> labels);
  /// Keeps `max_length` ids of each text: its first, or with `keeps_separator` also its [SEP].
  Corpus(const reprise::data::LabeledText& texts, const reprise::data::Tokenizer& tokenizer,
         std::int64_t max_length, bool keeps_separator);

  std::int64_t size() const { return std::ssize(texts_); }
  std::int64_t tokens() const;

  void add_to(Fingerprint& data) const;

  CountedBatch batch(reprise::data::Indices indices) const;

 private:
  std::vector<Ids> texts_;
  std::vector<std::int64_t> labels_;
  std::vector<std::string> names_;  // Empty if the texts have no ids.
};

}  // namespace examples::text
