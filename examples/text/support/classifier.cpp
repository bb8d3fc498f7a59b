// Saves and loads a classifier, and classifies one text.
//
// Beside the weights, the file holds tensors named "text.*": numbers as int64, and lists of strings
// as their bytes, each followed by a zero. The model's sizes are those of its weights.
#include "classifier.h"

#include <fmt/format.h>

#include <utility>

#include "corpus.h"

namespace examples::text {
namespace {

using namespace reprise;

/// The versions differ only in how texts were held out: 1 by position, and 2 by text.
constexpr std::int64_t kFormatVersion = 2;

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
    return unpack_texts(take(name, DType::uint8, 1));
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

Classifier assemble(Contents contents, double dropout) {
  const std::int64_t version = contents.take_number("text.format_version");
  if (version < 1 || version > kFormatVersion) {
    throw Error(fmt::format("its format is version {}, but this program reads up to version {}.",
                            version, kFormatVersion));
  }
  const data::Tokenizer tokenizer(contents.take_strings("text.vocabulary"),
                                  {.lower_case = contents.take_number("text.lower_case") != 0});
  const Classes classes{contents.take_strings("text.labels"), contents.take_strings("text.names")};
  if (classes.names.size() != classes.labels.size()) {
    throw Error(fmt::format("it has {} names for {} classes.", classes.names.size(),
                            classes.labels.size()));
  }
  Architecture sizes{.vocabulary = tokenizer.size(),
                     .classes = std::ssize(classes.labels),
                     .heads = contents.take_number("text.heads"),
                     .quiet_softmax = contents.take_number("text.quiet_softmax") != 0,
                     .dropout = dropout};
  contents.measure(sizes);
  Classifier classifier{tokenizer, classes, Model(sizes),
                        version == 1 ? HoldOut::by_position : HoldOut::by_text};
  nn::load_state_dict(classifier.model, contents.weights());
  return classifier;
}

}  // namespace

Classifier Classifier::load(const std::filesystem::path& file, double dropout) {
  Contents contents(load_tensors(file));
  try {
    return assemble(std::move(contents), dropout);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", file.string(), error.what()));
  }
}

void Classifier::save(const std::filesystem::path& file) const {
  TensorMap tensors = nn::state_dict(model);
  tensors["text.format_version"] =
      tensor(hold_out == HoldOut::by_position ? std::int64_t{1} : kFormatVersion);
  tensors["text.vocabulary"] = pack_texts(tokenizer.tokens());
  tensors["text.lower_case"] = tensor(std::int64_t{tokenizer.lower_case()});
  tensors["text.labels"] = pack_texts(classes.labels);
  tensors["text.names"] = pack_texts(classes.names);
  tensors["text.heads"] = tensor(model.architecture.heads);
  tensors["text.quiet_softmax"] = tensor(std::int64_t{model.architecture.quiet_softmax});
  save_tensors(tensors, file, description);
}

std::vector<double> Classifier::probabilities(const std::string& text) const {
  const Corpus one({.texts = {text}, .labels = {0}}, tokenizer, model.architecture.max_length);
  const std::int64_t first[] = {0};
  Batch batch = one.batch(first).tensors;
  nn::move_to(batch, model.output.weight.device());
  const NoGrad no_grad;
  const EvalMode evaluating;
  return softmax(model(batch)).to_vector<double>();
}

}  // namespace examples::text
