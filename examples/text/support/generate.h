// The texts to train on without --data.
#pragma once

#include <cstdint>

#include "reprise/data/labeled_text.h"

namespace examples::text {

/// Made-up headlines on four topics, about as long as AG News's. Most of their words are common to
/// all topics, and some come from the wrong one. The same arguments give the same texts.
reprise::data::LabeledText generate_news(std::int64_t rows);

}  // namespace examples::text
