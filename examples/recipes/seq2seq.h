// A GRU encoder and decoder with dot-product attention. Tokens are [batch, length].
#pragma once

#include <reprise/reprise.h>

namespace recipes {
using namespace reprise;

struct Seq2Seq {
  nn::Embedding embed{12, 6};
  nn::Gru encoder{6, 8, {.batch_first = true}}, decoder{6, 8, {.batch_first = true}};
  nn::Linear head{16, 12};
  REPRISE_FIELDS(embed, encoder, decoder, head)

  // The logits that follow each of `tokens`. It moves `state` on, so it also decodes step by step.
  Tensor decode(const Tensor& tokens, const Tensor& memory, const Tensor& lengths,
                Tensor& state) const {
    const auto [outputs, next] = decoder(embed(tokens), {.initial = state});
    state = next;
    const Tensor is_padding =
        arange(memory.size(1), {.device = memory.device()}) >= reshape(lengths, {-1, 1, 1});
    const Tensor scores = masked_fill(einsum("bqh,bkh->bqk", outputs, memory), is_padding, -1e9);
    return head(cat({outputs, matmul(softmax(scores), memory)}, 2));
  }

  // With teacher forcing. The token 0 pads the targets.
  Tensor loss(const Tensor& sources, const Tensor& lengths, const Tensor& targets) const {
    auto [memory, state] = encoder(embed(sources), {.lengths = lengths});
    const Tensor logits = decode(slice(targets, 1, 0, -1), memory, lengths, state);
    return cross_entropy(transpose(logits, 1, 2), slice(targets, 1, 1), {.ignore_index = 0});
  }
};

}  // namespace recipes
