// Generating a text token by token, with a key-value cache.
#pragma once

#include <functional>
#include <span>

#include "model.h"

namespace examples::gpt {

struct Sampling {
  double temperature = 1;  ///< 0 always takes the likeliest token.
  std::int64_t top_k = 0;  ///< Only so many of the likeliest tokens are drawn from; 0 for all.
  double top_p = 1;        ///< Of those, only the fewest that together have this probability.
};

/// Draws a token for each row of logits [batch, vocabulary], as [batch, 1].
reprise::Tensor sample(const reprise::Tensor& logits, const Sampling& sampling);

/// It borrows the model, and compiles the step for one token.
class Writer {
 public:
  /// It looks back on at most `context` tokens. When those are full, it starts again from their
  /// later half.
  Writer(const Gpt& model, std::int64_t context, const Sampling& sampling, bool compiles = true);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// Forgets what it has written. The prompt needs at least one token.
  void start(std::span<const std::int32_t> prompt);
  std::int32_t next();

  reprise::CompileStats stats() const { return step_.stats(); }

 private:
  reprise::Tensor continue_from(const reprise::Tensor& ids);

  const Gpt& model_;
  Sampling sampling_;
  Caches caches_;
  std::vector<std::int32_t> ids_;  // Those in the caches, and then those that are yet to enter.
  reprise::Compiled<std::function<reprise::Tensor(const reprise::Tensor&)>> step_;
};

}  // namespace examples::gpt
