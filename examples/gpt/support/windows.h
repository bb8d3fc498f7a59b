// A text as a data set of windows of tokens.
#pragma once

#include <string>

#include "options.h"

namespace examples::gpt {

/// Each is int32 [windows, context + 1]. A window's last token is the first of the next.
struct Windows {
  reprise::Tensor train, test;
};

/// Reads or generates the text, and says what it holds. Its last tenth is for testing.
Windows read_windows(const Options& options, const reprise::data::Tokenizer& tokenizer);

}  // namespace examples::gpt
