// Saves and loads a classifier, and classifies one text.
//
// Beside the weights, the file holds tensors named "text.*": numbers as int64, and lists of strings
// as their bytes, each followed by a zero. The model's sizes are those of its weights. A Bert
// has its config.json and its tokenizer.json in place of the vocabulary and the settings.
#include "classifier.h"

#include <fmt/format.h>

#include <utility>

#include "pretrained_bert.h"

namespace examples::text {
namespace {

using namespace reprise;

/// Version 1 held texts out by position, and 2 does by text. Version 3 is a Bert.
constexpr std::int64_t kFormatVersion = 3;

Tensor pack_texts(const std::vector<std::string>& texts) {
  std::vector<std::uint8_t> bytes;
  for (const std::string& text : texts) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.push_back(0);
  }
  return tensor(bytes);
}

std::vector<std::string> unpack_texts(const Tensor& bytes) {
  std::vector<std::string> texts(1);
  for (const std::uint8_t byte : bytes.to_vector<std::uint8_t>()) {
    if (byte == 0) {
      texts.emplace_back();
    } else {
      texts.back() += static_cast<char>(byte);
    }
  }
  texts.pop_back();
  return texts;
}

/// Takes a saved classifier apart. Its errors do not name the file.
class Contents {
 public:
  explicit Contents(TensorMap tensors) : tensors_(std::move(tensors)) {}

  std::int64_t take_number(const std::string& name) {
    return take(name, DType::int64, 0).item<std::int64_t>();
  }

  std::vector<std::string> take_strings(const std::string& name) {
    std::vector<std::string> texts = unpack_texts(take(name, DType::uint8, 1));
    if (texts.empty()) throw Error(fmt::format("its \"{}\" is cut short.", name));
    return texts;
  }

  /// Fills in the sizes. Every large matrix is checked, so that a damaged file cannot ask for a
  /// model that is much larger than itself.
  void measure(Architecture& sizes) const {
    const Tensor positions = find("embedding_pos.weight", DType::float32, 2);
    sizes.max_length = positions.size(0);
    sizes.width = positions.size(1);
    sizes.feedforward = find(in_layer(0, "linear1.weight"), DType::float32, 2).size(0);
    expect("embedding_token.weight", {sizes.vocabulary, sizes.width});
    expect("output.weight", {sizes.classes, sizes.width});
    for (sizes.layers = 0; tensors_.contains(in_layer(sizes.layers, "linear1.weight"));
         ++sizes.layers) {
      expect(in_layer(sizes.layers, "linear1.weight"), {sizes.feedforward, sizes.width});
      expect(in_layer(sizes.layers, "self_attn.in_proj_weight"), {3 * sizes.width, sizes.width});
    }
  }

  const TensorMap& weights() const { return tensors_; }

 private:
  static std::string in_layer(std::int64_t layer, const char* name) {
    return fmt::format("transformer.layers.{}.{}", layer, name);
  }

  Tensor find(const std::string& name, DType dtype, int rank) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end() || found->second.dtype() != dtype || found->second.rank() != rank ||
        found->second.numel() == 0) {
      throw Error(
          fmt::format("it has no usable \"{}\". Give --load a file that --save wrote.", name));
    }
    return found->second;
  }

  Tensor take(const std::string& name, DType dtype, int rank) {
    Tensor found = find(name, dtype, rank);
    tensors_.erase(name);
    return found;
  }

  void expect(const std::string& name, const Shape& shape) const {
    const Shape found = find(name, DType::float32, shape.size()).shape();
    if (found == shape) return;
    throw Error(fmt::format("\"{}\" is {}, but the rest of the file needs {}.", name,
                            to_string(found), to_string(shape)));
  }

  TensorMap tensors_;
};

Classifier around_bert(const data::Tokenizer& tokenizer, const Classes& classes, Bert model,
                       std::int64_t max_length, const ModelConfig& config) {
  const BertConfig& bert = model.config;
  if (tokenizer.size() > bert.vocabulary) {
    config.fail(fmt::format("the model knows {} tokens, but its tokenizer has {}.", bert.vocabulary,
                            tokenizer.size()));
  }
  const std::int64_t least = std::ssize(tokenizer.encode("")) + 1;
  if (least == 1) config.fail("its tokenizer puts no token such as [CLS] before a text.");
  if (max_length < least || max_length > bert.positions) {
    config.fail(fmt::format("the model takes from {} to {} ids, but --max-length is {}.", least,
                            bert.positions, max_length));
  }
  const Architecture sizes{.vocabulary = bert.vocabulary,
                           .classes = std::ssize(classes.labels),
                           .max_length = max_length,
                           .width = bert.width,
                           .feedforward = bert.feedforward,
                           .heads = bert.heads,
                           .layers = bert.layers,
                           .dropout = bert.dropout};
  return {tokenizer, classes, {std::move(model)}, sizes, config.json()};
}

Classifier make_saved_bert(Contents& contents, const Classes& classes,
                           std::optional<double> dropout) {
  const ModelConfig config(contents.take_strings("text.config").at(0), "its config");
  const auto tokenizer = data::Tokenizer::from_json(contents.take_strings("text.tokenizer").at(0));
  const std::int64_t max_length = contents.take_number("text.max_length");
  return around_bert(tokenizer, classes,
                     make_bert(config, contents.weights(), std::ssize(classes.labels), dropout),
                     max_length, config);
}

Classifier make_saved_model(Contents& contents, const Classes& classes,
                            std::optional<double> dropout) {
  const data::Tokenizer tokenizer(contents.take_strings("text.vocabulary"),
                                  {.lower_case = contents.take_number("text.lower_case") != 0});
  Architecture sizes{.vocabulary = tokenizer.size(),
                     .classes = std::ssize(classes.labels),
                     .heads = contents.take_number("text.heads"),
                     .quiet_softmax = contents.take_number("text.quiet_softmax") != 0};
  sizes.dropout = dropout.value_or(sizes.dropout);
  contents.measure(sizes);
  return {tokenizer, classes, {Model(sizes)}, sizes};
}

Classifier assemble(Contents contents, std::optional<double> dropout) {
  const std::int64_t version = contents.take_number("text.format_version");
  if (version < 1 || version > kFormatVersion) {
    throw Error(fmt::format("its format is version {}, but this program reads up to version {}.",
                            version, kFormatVersion));
  }
  const Classes classes{contents.take_strings("text.labels"), contents.take_strings("text.names")};
  if (classes.names.size() != classes.labels.size()) {
    throw Error(fmt::format("it has {} names for {} classes.", classes.names.size(),
                            classes.labels.size()));
  }
  Classifier classifier =
      (version == 3 ? make_saved_bert : make_saved_model)(contents, classes, dropout);
  classifier.hold_out = version == 1 ? HoldOut::by_position : HoldOut::by_text;
  nn::load_state_dict(classifier.network, contents.weights());
  return classifier;
}

}  // namespace

Classifier Classifier::load(const std::filesystem::path& file, std::optional<double> dropout) {
  Contents contents(load_tensors(file));
  try {
    return assemble(std::move(contents), dropout);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file.string(), error.what()));
  }
}

Classifier Classifier::from_pretrained(const std::filesystem::path& folder, const Classes& classes,
                                       std::int64_t max_length, std::optional<double> dropout) {
  Bert model = read_bert(folder, std::ssize(classes.labels), dropout);
  constexpr std::int64_t kUsualLength = 128;
  if (max_length == 0) max_length = std::min(kUsualLength, model.config.positions);
  return around_bert(data::Tokenizer::read(folder), classes, std::move(model), max_length,
                     pretrained_config(folder));
}

void Classifier::save(const std::filesystem::path& file) const {
  TensorMap tensors = nn::state_dict(network);
  tensors["text.format_version"] = tensor(std::int64_t{is_pretrained()                ? 3
                                                       : hold_out == HoldOut::by_text ? 2
                                                                                      : 1});
  tensors["text.labels"] = pack_texts(classes.labels);
  tensors["text.names"] = pack_texts(classes.names);
  if (is_pretrained()) {
    tensors["text.config"] = pack_texts({bert_config});
    tensors["text.tokenizer"] = pack_texts({tokenizer.to_json()});
    tensors["text.max_length"] = tensor(sizes.max_length);
  } else {
    tensors["text.vocabulary"] = pack_texts(tokenizer.tokens());
    tensors["text.lower_case"] = tensor(std::int64_t{tokenizer.lower_case()});
    tensors["text.heads"] = tensor(sizes.heads);
    tensors["text.quiet_softmax"] = tensor(std::int64_t{sizes.quiet_softmax});
  }
  save_tensors(tensors, file, description);
}

Corpus Classifier::corpus_of(const data::LabeledText& texts) const {
  return {texts, tokenizer, sizes.max_length, /*keeps_separator=*/is_pretrained()};
}

std::vector<double> Classifier::probabilities(const std::string& text, Device device) const {
  const std::int64_t first[] = {0};
  Batch batch = corpus_of({.texts = {text}, .labels = {0}}).batch(first).tensors;
  nn::move_to(batch, device);
  const NoGrad no_grad;
  const EvalMode evaluating;
  return softmax(network(batch)).to_vector<double>();
}

}  // namespace examples::text
