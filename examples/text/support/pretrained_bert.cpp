// Reads the keys of BERT's and DistilBERT's configs, and loads their weights.
#include "pretrained_bert.h"

#include <algorithm>

namespace examples::text {
namespace {

using namespace reprise;

nn::TransformerActivation activation_of(const ModelConfig& config, const std::string& key) {
  const std::string name = config.choice(key, "gelu|gelu_new|gelu_pytorch_tanh|relu");
  if (name == "relu") return nn::TransformerActivation::relu;
  return name == "gelu" ? nn::TransformerActivation::gelu : nn::TransformerActivation::gelu_tanh;
}

BertConfig sizes_of(const ModelConfig& config) {
  config.require("position_embedding_type", R"("absolute")");
  config.require("is_decoder", "false");
  config.require("add_cross_attention", "false");
  // The configs of the first small BERTs name no type.
  if (!config.has("model_type") && !config.has("type_vocab_size"))
    config.fail("it names no model_type, such as bert.");
  if (config.choice("model_type", "bert|distilbert") == "distilbert") {
    return {.vocabulary = config.size("vocab_size", 30'522),
            .positions = config.size("max_position_embeddings", 512),
            .width = config.size("dim", 768),
            .feedforward = config.size("hidden_dim", 3072),
            .heads = config.size("n_heads", 12),
            .layers = config.size("n_layers", 6),
            .activation = activation_of(config, "activation"),
            .dropout = config.number("dropout", 0.1),
            .attention_dropout = config.number("attention_dropout", 0.1),
            .head_dropout = config.number("seq_classif_dropout", 0.2)};
  }
  const double dropout = config.number("hidden_dropout_prob", 0.1);
  return {.vocabulary = config.size("vocab_size", 30'522),
          .positions = config.size("max_position_embeddings", 512),
          .token_types = config.size("type_vocab_size", 2),
          .width = config.size("hidden_size", 768),
          .feedforward = config.size("intermediate_size", 3072),
          .heads = config.size("num_attention_heads", 12),
          .layers = config.size("num_hidden_layers", 12),
          .activation = activation_of(config, "hidden_act"),
          .eps = config.number("layer_norm_eps", 1e-12),
          .dropout = dropout,
          .attention_dropout = config.number("attention_probs_dropout_prob", 0.1),
          .head_dropout = config.number("classifier_dropout", dropout)};
}

}  // namespace

Bert make_bert(const ModelConfig& config, const TensorMap& weights, std::int64_t classes,
               std::optional<double> dropout) {
  BertConfig sizes = sizes_of(config);
  const auto rows = sizes.vocabulary + sizes.positions + sizes.token_types +
                    sizes.layers * (4 * sizes.width + 2 * sizes.feedforward);
  require_weights(weights, static_cast<double>(rows) * static_cast<double>(sizes.width), config);
  if (dropout) sizes.dropout = sizes.attention_dropout = sizes.head_dropout = *dropout;
  return {sizes, classes};
}

Bert read_bert(const std::filesystem::path& folder, std::int64_t classes,
               std::optional<double> dropout) {
  const ModelConfig config = pretrained_config(folder);
  sizes_of(config);  // Another architecture is refused before its weights are read.
  const std::filesystem::path file = weights_in(folder);
  TensorMap weights = load_tensors(file);
  Bert model = make_bert(config, weights, classes, dropout);

  const bool has_pooler = std::ranges::any_of(weights, [](const auto& entry) {
    return entry.first.ends_with("pooler.dense.weight") || entry.first == "pre_classifier.weight";
  });
  for (const auto& [name, x] : nn::state_dict(model.classifier)) weights["classifier." + name] = x;
  for (const auto& [name, x] : nn::state_dict(model.pooler)) {
    if (!has_pooler) weights["pooler." + name] = x;
  }
  load_weights(model, weights, file, from_transformers());
  return model;
}

}  // namespace examples::text
