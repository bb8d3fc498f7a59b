// Pretrained models against what transformers and timm computed: the tiny ones of the fixtures, or
// those in REPRISE_PRETRAINED_DIR.
#include <cstdlib>
#include <fstream>

#include "example_run.h"
#include "gpt/generation.h"
#include "gpt/support/language_model.h"
#include "gpt/support/program.h"
#include "sparse_cnn/support/pretrained_resnet.h"
#include "sparse_cnn/support/program.h"
#include "support/testing.h"
#include "text/support/pretrained_bert.h"
#include "text/support/program.h"

namespace reprise::test {
namespace {

namespace fs = std::filesystem;

struct Recorded {
  fs::path folder;
  Metadata metadata = load_metadata(folder / "expected.safetensors");
  TensorMap tensors = load_tensors(folder / "expected.safetensors");

  std::vector<std::string> texts() const { return nlohmann::json::parse(metadata.at("texts")); }

  TensorMap under(const std::string& prefix) const {
    TensorMap part;
    for (const auto& [name, x] : tensors) {
      if (name.starts_with(prefix)) part[name.substr(prefix.size())] = x;
    }
    return part;
  }
};

/// Calls `check` for each model whose kind ends so, and returns their number.
int for_each_recorded(std::string_view kind, const std::function<void(const Recorded&)>& check) {
  const char* real = std::getenv("REPRISE_PRETRAINED_DIR");
  int count = 0;
  for (const fs::path& folder :
       fs::directory_iterator(real != nullptr ? real : fixture_path("pretrained"))) {
    if (!load_metadata(folder / "expected.safetensors").at("kind").ends_with(kind)) continue;
    SCOPED_TRACE(folder.string());
    check({folder});
    ++count;
  }
  return count;
}

double scale_of(const Tensor& x) { return max(abs(x)).item<double>(); }

/// `twin` is a second model, which takes the recorded gradients as its weights.
void expect_results(const Recorded& recorded, const Tensor& logits, const Tensor& loss,
                    ModelRef model, ModelRef twin, nn::LoadOptions names) {
  const Tensor expected = recorded.tensors.at("logits");
  EXPECT_TRUE(is_close(logits, expected, {0, 1e-4 * scale_of(expected)}));
  names.strict = false;  // Buffers have no gradient.
  EXPECT_TRUE(nn::load_state_dict(twin, recorded.under("gradient."), names).unused.empty());
  const TensorMap wanted = nn::state_dict(twin);
  const Gradients gradients = backward(loss);
  for (const auto& [name, parameter] : nn::parameters(model)) {
    EXPECT_TRUE(
        is_close(gradients[parameter], wanted.at(name), {0, 1e-4 * scale_of(wanted.at(name))}))
        << name;
  }
}

TEST(Pretrained, TokenizersGiveTheSameIds) {
  const auto check = [](const Recorded& recorded) {
    const data::Tokenizer tokenizer = data::Tokenizer::read(recorded.folder);
    const data::Tokenizer saved = data::Tokenizer::from_json(tokenizer.to_json());
    const std::vector<std::vector<std::int32_t>> ids =
        nlohmann::json::parse(recorded.metadata.at("ids"));
    for (std::size_t i = 0; const std::string& text : recorded.texts()) {
      ASSERT_EQ(tokenizer.encode(text), ids[i]) << text;
      ASSERT_EQ(saved.encode(text), ids[i]) << text;
      ASSERT_TRUE(recorded.metadata.at("kind") != "gpt2" || tokenizer.decode(ids[i]) == text)
          << text;
      ++i;
    }
  };
  EXPECT_EQ(for_each_recorded("bert", check) + for_each_recorded("gpt2", check), 3);
}

TEST(Pretrained, BertHasTheSameLogitsAndGradients) {
  using namespace examples::text;
  const auto check = [](const Recorded& recorded) {
    Bert model = read_bert(recorded.folder, 3, 0.0), twin = read_bert(recorded.folder, 3);
    for (const auto& [name, x] : recorded.under("head.")) {
      const nn::Linear& layer = name.starts_with("pre_") ? model.pooler : model.classifier;
      assign((name.ends_with("bias") ? layer.bias : layer.weight).value(), x);
    }
    const data::Tokenizer tokenizer = data::Tokenizer::read(recorded.folder);
    const std::vector<std::string> texts = recorded.texts();
    std::vector<std::int32_t> ids, positions, offsets{0};
    for (const std::string& text : std::span(texts).first(3)) {
      for (const std::int32_t id : tokenizer.encode(text)) {
        positions.push_back(static_cast<std::int32_t>(ids.size()) - offsets.back());
        ids.push_back(id);
      }
      offsets.push_back(static_cast<std::int32_t>(ids.size()));
    }
    examples::text::Batch batch{tensor(ids), tensor(positions), tensor(offsets), arange(3)};
    nn::move_to(batch, test_device());
    nn::move_to(model, test_device());
    const Tensor logits = model(batch);
    expect_results(recorded, logits, cross_entropy(logits, batch.labels), model, twin,
                   examples::text::from_transformers());
  };
  EXPECT_EQ(for_each_recorded("bert", check), 2);
}

TEST(Pretrained, GptHasTheSameLogitsGradientsAndGreedyTokens) {
  using namespace examples::gpt;
  const auto check = [](const Recorded& recorded) {
    LanguageModel gpt = LanguageModel::from_pretrained(recorded.folder, 0.0);
    Gpt twin(gpt.model.config);
    nn::move_to(gpt.model, test_device());
    const std::string prompt = recorded.texts()[0];
    const Tensor ids = on_device(unsqueeze(tensor(gpt.tokenizer.encode(prompt)), 0));
    expect_results(recorded, gpt.model.logits(gpt.model(ids)),
                   examples::gpt::loss_of(gpt.model, ids), gpt.model, twin,
                   examples::gpt::from_transformers());
    const ExampleRun written =
        run_example(examples::gpt::run, {"--pretrained", recorded.folder, "--prompt", prompt,
                                         "--tokens", "40", "--temperature", "0"});
    ASSERT_EQ(written.status, 0) << written.errors;
    EXPECT_EQ(written.json["metrics"]["generated_ids"],
              recorded.tensors.at("generated").to_vector<std::int64_t>());
  };
  EXPECT_EQ(for_each_recorded("gpt2", check), 1);
}

TEST(Pretrained, ResNetHasTheSameLogitsAndGradients) {
  namespace cnn = examples::sparse_cnn;
  const int count = for_each_recorded("resnet", [](const Recorded& recorded) {
    const auto make =
        recorded.tensors.contains("gradient.layer1.0.conv3.weight") ? cnn::resnet50 : cnn::resnet18;
    cnn::Model model = make(3, 64, 1000), twin = make(3, 64, 1000);
    nn::load(model, recorded.folder / "model.safetensors");
    const EvalMode evaluating;
    const Tensor logits = model(recorded.tensors.at("images"));
    expect_results(recorded, logits, cross_entropy(logits, arange(2)), model, twin, {});
  });
  if (count == 0)
    GTEST_SKIP() << "A ResNet is too large for a fixture. Set REPRISE_PRETRAINED_DIR.";
}

TEST(PretrainedCnn, StartsFromTheBackboneWithItsPreprocessing) {
  if (test_device().is_cuda()) GTEST_SKIP() << "It is about files, and ResNet is slow to emulate.";
  const TemporaryFolder folder;
  const examples::sparse_cnn::Model original = examples::sparse_cnn::resnet18(3, 32, 1000);
  nn::save(original, folder / "model.safetensors");
  folder.write("config.json",
               R"({"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 32, 32],
      "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.2, 0.2], "crop_pct": 0.95, "interpolation": "bicubic"}})");
  const ExampleRun run = run_example(
      examples::sparse_cnn::run, {"--pretrained", folder.path(), "--samples", "20", "--epochs", "0",
                                  "--export", folder / "whole.safetensors"});
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_EQ(run.json["config"]["crop_fraction"], 0.95);
  EXPECT_EQ(run.json["config"]["interpolation"], "bicubic");
  const TensorMap weights = load_tensors(folder / "whole.safetensors");
  EXPECT_TRUE(same_bits(weights.at("conv1.weight"), nn::state_dict(original).at("conv1.weight")));
  EXPECT_LT(weights.at("fc.bias").numel(), 1000);
}

fs::path copy_of(const std::string& model, const TemporaryFolder& folder) {
  fs::copy(fixture_path("pretrained") / model, folder / model);
  return folder / model;
}

TEST(PretrainedText, SavesAModelThatStandsAlone) {
  const TemporaryFolder folder;
  const fs::path source = copy_of("bert", folder);
  const Flags predict{"--predict", "The river rose."};
  const ExampleRun trained =
      run_example(examples::text::run,
                  predict + Flags{"--pretrained", source, "--rows", "20", "--max-length", "8",
                                  "--max-steps", "2", "--save", folder / "tuned.safetensors"});
  ASSERT_EQ(trained.status, 0) << trained.errors;
  fs::remove_all(source);
  const ExampleRun loaded =
      run_example(examples::text::run, predict + Flags{"--load", folder / "tuned.safetensors"});
  ASSERT_EQ(loaded.status, 0) << loaded.errors;
  EXPECT_NEAR(loaded.metric("probability"), trained.metric("probability"), 1e-5);
}

TEST(PretrainedConfig, RefusesByNameWhatWouldChangeTheResult) {
  struct Case {
    Program program;
    const char *model, *file, *pointer;
    nlohmann::json value;
    const char* named;
  };
  for (const Case& c :
       {Case{examples::text::run, "bert", "config.json", "/model_type", "roberta", "roberta"},
        Case{examples::text::run, "bert", "config.json", "/position_embedding_type", "relative_key",
             "position_embedding_type"},
        Case{examples::text::run, "bert", "config.json", "/is_decoder", true, "is_decoder"},
        Case{examples::text::run, "bert", "tokenizer.json", "/model/type", "Unigram", "Unigram"},
        Case{examples::gpt::run, "gpt2", "config.json", "/scale_attn_weights", false,
             "scale_attn_weights"},
        Case{examples::sparse_cnn::run, "gpt2", "config.json", "/model_type", "vit", "vit"}}) {
    const TemporaryFolder folder;
    const fs::path source = copy_of(c.model, folder);
    nlohmann::json json = nlohmann::json::parse(read_file(source / c.file));
    json[nlohmann::json::json_pointer(c.pointer)] = c.value;
    std::ofstream(source / c.file) << json;
    const ExampleRun run = run_example(c.program, {"--pretrained", source});
    EXPECT_EQ(run.status, 1);
    EXPECT_TRUE(contains(run.errors, {c.file, c.named}));
  }
}

}  // namespace
}  // namespace reprise::test
