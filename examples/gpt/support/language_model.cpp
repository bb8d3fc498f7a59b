// Reads the keys of GPT-2's config. A saved file has that and the tokenizer.json as its metadata.
#include "language_model.h"

#include <fmt/format.h>

#include "common/pretrained.h"

namespace examples::gpt {
namespace {

using namespace reprise;

Config sizes_of(const ModelConfig& config, std::optional<double> dropout) {
  if (!config.has("model_type") && !config.has("n_embd"))
    config.fail("it names no model_type, such as gpt2.");
  config.choice("model_type", "gpt2");
  config.require("scale_attn_weights", "true");
  config.require("scale_attn_by_inverse_layer_idx", "false");
  config.require("add_cross_attention", "false");
  config.require("tie_word_embeddings", "true");
  const std::string activation =
      config.choice("activation_function", "gelu_new|gelu_pytorch_tanh|gelu_fast|gelu|relu");
  const std::int64_t width = config.size("n_embd", 768);
  return {.vocabulary = config.size("vocab_size", 50'257),
          .positions = config.size("n_positions", 1024),
          .width = width,
          .feedforward = config.size("n_inner", 4 * width),
          .heads = config.size("n_head", 12),
          .layers = config.size("n_layer", 12),
          .activation = activation == "gelu"   ? nn::TransformerActivation::gelu
                        : activation == "relu" ? nn::TransformerActivation::relu
                                               : nn::TransformerActivation::gelu_tanh,
          .eps = config.number("layer_norm_epsilon", 1e-5),
          .dropout = dropout.value_or(config.number("resid_pdrop", 0.1)),
          .attention_dropout = dropout.value_or(config.number("attn_pdrop", 0.1)),
          .embedding_dropout = dropout.value_or(config.number("embd_pdrop", 0.1))};
}

LanguageModel assemble(const ModelConfig& config, const Config& sizes,
                       const data::Tokenizer& tokenizer, const std::filesystem::path& file,
                       const nn::LoadOptions& names) {
  if (tokenizer.size() > sizes.vocabulary) {
    config.fail(fmt::format("the model knows {} tokens, but its tokenizer has {}.",
                            sizes.vocabulary, tokenizer.size()));
  }
  const TensorMap weights = load_tensors(file);
  const auto rows =
      sizes.vocabulary + sizes.positions + sizes.layers * (4 * sizes.width + 2 * sizes.feedforward);
  require_weights(weights, static_cast<double>(rows) * static_cast<double>(sizes.width), config);
  LanguageModel result{tokenizer, Gpt(sizes), config.json()};
  load_weights(result.model, weights, file, names);
  if (const auto head = weights.find("lm_head.weight"); head != weights.end()) {
    const Tensor table = result.model.wte.weight.value();
    if (head->second.shape() != table.shape() || any(head->second != table).item<bool>()) {
      config.fail(
          "lm_head.weight differs from the table of tokens, as without tie_word_embeddings. That "
          "is not supported.");
    }
  }
  return result;
}

}  // namespace

LanguageModel LanguageModel::from_pretrained(const std::filesystem::path& folder,
                                             std::optional<double> dropout) {
  const ModelConfig config = pretrained_config(folder);
  const Config sizes = sizes_of(config, dropout);
  return assemble(config, sizes, data::Tokenizer::read(folder), weights_in(folder),
                  from_transformers());
}

LanguageModel LanguageModel::load(const std::filesystem::path& file,
                                  std::optional<double> dropout) {
  Metadata saved = load_metadata(file);
  if (saved["gpt.format_version"] != "1") {
    throw Error(
        fmt::format("{}: this release's gpt did not save it. For a model from Hugging Face, give "
                    "--pretrained its folder.",
                    file.string()));
  }
  const ModelConfig config(saved["gpt.config"], file.string());
  return assemble(config, sizes_of(config, dropout),
                  data::Tokenizer::from_json(saved["gpt.tokenizer"]), file, {});
}

LanguageModel LanguageModel::make(const data::Tokenizer& tokenizer, const Config& sizes) {
  const ModelConfig config(
      fmt::format(
          R"({{"model_type": "gpt2", "vocab_size": {}, "n_positions": {}, "n_embd": {}, "n_head": {}, )"
          R"("n_layer": {}, "resid_pdrop": {dropout}, "attn_pdrop": {dropout}, "embd_pdrop": {dropout}}})",
          tokenizer.size(), sizes.positions, sizes.width, sizes.heads, sizes.layers,
          fmt::arg("dropout", sizes.dropout)),
      "the model");
  return {tokenizer, Gpt(sizes_of(config, {})), config.json()};
}

void LanguageModel::save(const std::filesystem::path& file) const {
  nn::save(model, file,
           {.metadata = {{"gpt.format_version", "1"},
                         {"gpt.config", config},
                         {"gpt.tokenizer", tokenizer.to_json()}}});
}

std::optional<std::int32_t> LanguageModel::end_of_text() const {
  const double id = ModelConfig(config, "the model's config").number("eos_token_id", -1);
  if (id >= 0 && id < static_cast<double>(tokenizer.size())) return static_cast<std::int32_t>(id);
  return tokenizer.id_of("<|endoftext|>");
}

}  // namespace examples::gpt
