// GPT-2 (Radford and others, 2019), as transformers has it.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

#include <cstdint>
#include <vector>

namespace examples::gpt {

struct Config {
  std::int64_t vocabulary = 0, positions = 0;
  std::int64_t width = 0, feedforward = 0, heads = 0, layers = 0;
  reprise::nn::TransformerActivation activation = reprise::nn::TransformerActivation::gelu_tanh;
  double eps = 1e-5;
  double dropout = 0, attention_dropout = 0, embedding_dropout = 0;
};

struct Block {
  reprise::nn::LayerNorm ln_1;
  reprise::nn::MultiheadAttention attn;
  reprise::nn::LayerNorm ln_2;
  reprise::nn::Linear up, down;
  Config config;
  REPRISE_FIELDS(ln_1, attn, ln_2, up, down)

  explicit Block(const Config& sizes);

  /// `cache` may be null.
  reprise::Tensor operator()(const reprise::Tensor& x, reprise::KeyValueCache* cache) const;
};

using Caches = std::vector<reprise::KeyValueCache>;

struct Gpt {
  reprise::nn::Embedding wte, wpe;
  std::vector<Block> h;
  reprise::nn::LayerNorm ln_f;
  Config config;
  REPRISE_FIELDS(wte, wpe, h, ln_f)

  explicit Gpt(const Config& sizes);

  /// From ids [batch, length] to [batch, length, width]. With a cache for each block, they are the
  /// tokens that follow those in it.
  reprise::Tensor operator()(const reprise::Tensor& ids, Caches* caches = nullptr) const;
  /// The scores of the next token, from that result. The head is the table of tokens.
  reprise::Tensor logits(const reprise::Tensor& x) const { return linear(x, wte.weight); }
};

/// From the names and layouts of transformers to these.
reprise::nn::LoadOptions from_transformers();

/// The mean loss of predicting each token of `windows` [batch, length + 1] from those before it.
reprise::Tensor loss_of(const Gpt& model, const reprise::Tensor& windows);

/// AdamW, in which only the matrices decay.
reprise::nn::AdamW make_optimizer(const Gpt& model, const reprise::nn::Schedule& lr);

/// Forward, backward, clipping and update. Returns the loss over all ranks' batches.
reprise::Tensor train_step(const Gpt& model, reprise::nn::Optimizer& optimizer,
                           const reprise::Tensor& windows,
                           const reprise::distributed::Group& group = {});

}  // namespace examples::gpt
