// Each flag's name, range and help.
#include "options.h"

#include <algorithm>
#include <cmath>

namespace examples::text {

void FileFlags::add_to(CommandLine& flags, const std::string& prefix, const std::string& file) {
  flags.set_role(prefix == "--" ? Role::remembered : Role::free);
  flags.add(prefix + "label-column", label_column, "NAME|N", "In " + file + "; numbers start at 1");
  flags.add_list(prefix + "text-columns", text_columns, "In " + file + "; they are joined");
  csv.add_to(flags, prefix, file);
  flags.add(prefix + "id-column", id_column, "NAME|N", "In " + file + ", for --predictions");
}

reprise::data::LabeledTextOptions FileFlags::options() const {
  return {.label_column = label_column,
          .text_columns = text_columns,
          .csv = csv.options(),
          .id_column = id_column};
}

void Options::add_to(CommandLine& flags) {
  run.add_to(flags);
  run.add_prediction_flags(flags, "The texts (CSV, or a .txt with one on each line)");
  loader.add_to(flags);
  flags.set_role(Role::free);
  flags.add("--pretrained", pretrained, "DIR",
            "Fine-tune this BERT or DistilBERT from Hugging Face");
  flags.add("--test", test, "FILE", "The test CSV. Without it, a tenth of --data is held out");
  flags.add("--vocab", vocab, "FILE", "A WordPiece vocab.txt. Without it, the training words");
  flags.add("--predict", predict, "TEXT", "Classify this; with --load and no --data, only that");
  train_file.add_to(flags, "--", "the CSV");
  test_file.add_to(flags, "--test-", "the test CSV");
  flags.add_choice("--test-labels", test_labels, "auto|same|shifted",
                   "shifted: one file counts its classes from 0 and the other from 1");
  flags.add("--validation-size", validation_size, 0, 1 << 30,
            "Test texts scored after each epoch; 0 for none");
  add_generated_size(flags, "--rows", rows, 10, 100'000'000, "The number of generated texts");
  flags.set_role(Role::settled);
  flags.add_choice("--preset", preset, "quick|agnews|dbpedia",
                   "Sizes and schedule; the defaults shown are those of quick");
  flags.add_choice("--case", letter_case, "auto|keep|lower",
                   "auto lowers it, unless --vocab has capitals");
  flags.add("--max-length", architecture.max_length, 1, 1 << 20, "The ids kept of each text");
  flags.add("--width", architecture.width, 1, 1 << 16, "Of a token's vector");
  flags.add("--feedforward", architecture.feedforward, 1, 1 << 20, "The width of that block");
  flags.add("--heads", architecture.heads, 1, 1 << 16, "Of attention; they divide the width");
  flags.add("--layers", architecture.layers, 1, 1000, "Of the encoder");
  flags.add_choice("--softmax", softmax, "ordinary|quiet", "In attention");
  flags.add("--warmup-steps", warmup_steps, 1, 1 << 30,
            "Until the rate has risen to --lr; in fine-tuning a tenth of all");
  flags.add("--epoch-size", epoch_size, 0, 1 << 30,
            "Texts drawn with replacement for an epoch; 0 takes each once");
  flags.set_role(Role::future);
  flags.add("--dropout", architecture.dropout, 0, 1, "Everywhere in the encoder");
  flags.add("--label-smoothing", label_smoothing, 0, 1, "Of the loss");
  for (const char* flag : {"--load", "--preset", "--vocab", "--case", "--width", "--feedforward",
                           "--heads", "--layers", "--softmax"}) {
    flags.forbid_together("--pretrained", flag, "it brings its own model and tokenizer");
  }
}

void Options::complete(const CommandLine& flags) {
  const auto set = [&]<class T>(const char* flag, T& value,
                                const std::type_identity_t<T>& preset_value) {
    if (!flags.has(flag)) value = preset_value;
  };
  for (const FlagState& state : flags.states()) {
    const std::string twin = "--test-" + state.flag.substr(2);
    const auto is_twin = [&](const FlagState& other) { return other.flag == twin; };
    if (std::ranges::any_of(flags.states(), is_twin) && !flags.has(twin))
      flags.set(twin, state.text);
  }
  if (preset != "quick") {
    const Architecture burn;
    set("--max-length", architecture.max_length, burn.max_length);
    set("--width", architecture.width, burn.width);
    set("--feedforward", architecture.feedforward, burn.feedforward);
    set("--heads", architecture.heads, burn.heads);
    set("--layers", architecture.layers, burn.layers);
    architecture.embedding_stddev = burn.embedding_stddev;
    set("--softmax", softmax, preset == "agnews" ? "quiet" : "ordinary");
    set("--epochs", run.epochs, 5);
    set("--epoch-size", epoch_size, 50'000);
    set("--validation-size", validation_size, 5'000);
    set("--warmup-steps", warmup_steps, 1000);
    set("--lr", run.lr, 0.01 / std::sqrt(architecture.width * warmup_steps));
  }
  architecture.quiet_softmax = softmax == "quiet";
}

void Options::fine_tune(const Architecture& sizes, const CommandLine& flags) {
  constexpr double kRateOfBertBase = 5e-5, kWidthOfBertBase = 768;
  if (!flags.has("--lr"))
    run.lr = kRateOfBertBase * kWidthOfBertBase / static_cast<double>(sizes.width);
  if (!flags.has("--epochs")) run.epochs = 3;
  if (!flags.has("--warmup-steps")) warmup_steps = 0;
  architecture = sizes;
}

}  // namespace examples::text
