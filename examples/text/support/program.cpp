// A whole run: reads the texts, builds or loads the classifier, trains, tests and predicts.
#include "program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "../training.h"
#include "classifier.h"
#include "common/job.h"
#include "common/run_record.h"
#include "common/saved_model.h"
#include "evaluation.h"
#include "generate.h"

namespace examples::text {
namespace {

using namespace reprise;
using data::LabeledText;

void describe(const char* role, const std::string& file, const LabeledText& texts) {
  fmt::print("{}: {}; {} texts from column {}, labels from column {}\n", role, file,
             texts.texts.size(), fmt::join(texts.text_columns, " and "), texts.label_column);
}

/// A checkpoint or a model that held rows out by their position must go on doing so.
HoldOut choose_hold_out(const Options& options, const Classifier* loaded) {
  const std::filesystem::path checkpoint = options.run.checkpoint();
  if (!checkpoint.empty() && exists(checkpoint)) {
    return read_record(checkpoint)["hold_out"] == "by_text" ? HoldOut::by_text
                                                            : HoldOut::by_position;
  }
  return loaded != nullptr ? loaded->hold_out : HoldOut::by_text;
}

std::string fingerprint_of(const LabeledText& texts) {
  Fingerprint data;
  for (const std::string& text : texts.texts) data.add(text).add("\n");
  return fmt::format("{:016x}", data.value());
}

struct Texts {
  LabeledText train, validation, test;
  Classes classes;
  HoldOut hold_out;
  std::map<std::string, Names> lists = {};  ///< Names that are saved with the model.
};

/// Joins the columns of text in the order that the saved model knows.
LabeledText read_as_trained(const std::string& file, data::LabeledTextOptions reading,
                            const Classes& classes, const std::string& numbering,
                            const SavedModel& saved) {
  LabeledText texts = read_with_classes(file, reading, classes, numbering);
  const Names columns = saved.list("columns");
  if (texts.text_columns == columns || !std::ranges::is_permutation(texts.text_columns, columns))
    return texts;
  reading.text_columns = columns;
  return read_with_classes(file, reading, classes, numbering);
}

/// `known` are the classes of a model that was loaded.
LabeledText read_training_texts(const Options& options, const Classes* known,
                                const SavedModel& saved) {
  const std::string& file = options.run.data;
  if (file.empty()) {
    LabeledText news = generate_news(options.rows);
    if (known != nullptr && known->labels != news.class_names) {
      throw Error(
          fmt::format("{} was not trained on generated texts. Pass --data, --test or --predict.",
                      options.run.load));
    }
    fmt::print("data: {} generated texts (pass --data for a real file)\n", options.rows);
    return news;
  }
  const data::LabeledTextOptions reading = options.train_file.options();
  // Beside --test, the flag says how that file differs from this one.
  const bool is_reference = !options.test.empty() && options.test_labels != "auto";
  const std::string numbering = is_reference ? "same" : options.test_labels;
  LabeledText texts = known != nullptr ? read_as_trained(file, reading, *known, numbering, saved)
                                       : data::read_labeled_text(file, reading);
  if (texts.class_names.size() < 2) {
    throw Error(
        fmt::format("{}: every row has the label \"{}\" in column {}, so there is nothing "
                    "to learn. Is that the column of --label-column?",
                    file, texts.class_names[0], texts.label_column));
  }
  describe("data", file, texts);
  return texts;
}

/// A loaded model that is only given texts to test or to predict is not trained.
Texts read_texts(const Options& options, const Classifier* loaded, const SavedModel& saved,
                 bool predicts) {
  const Classes* known = loaded != nullptr ? &loaded->classes : nullptr;
  Texts texts{.hold_out = choose_hold_out(options, loaded)};
  const bool trains =
      known == nullptr || !options.run.data.empty() || (options.test.empty() && !predicts);
  if (trains) texts.train = read_training_texts(options, known, saved);
  texts.classes = known != nullptr ? *known : classes_of(texts.train, options.run.data);
  texts.lists = {{"columns", trains ? texts.train.text_columns : saved.list("columns")},
                 {"trained_on_all_of", saved.list("trained_on_all_of")}};
  Names& whole_files = texts.lists["trained_on_all_of"];
  const bool is_known = trains && std::ranges::count(whole_files, fingerprint_of(texts.train)) > 0;
  if (!options.test.empty()) {
    try {
      texts.test = read_as_trained(options.test, options.test_file.options(), texts.classes,
                                   options.test_labels, saved);
    } catch (const Error& error) {
      throw Error(options.run.flags->with_flag_names(error.what(), "--test-"));
    }
    describe("test", options.test, texts.test);
    if (trains && !is_known && options.run.epochs > 0)
      whole_files.push_back(fingerprint_of(texts.train));
  } else if (is_known) {
    throw Error(
        fmt::format("{} was trained on all of these texts, so none can be held out. Pass --test.",
                    options.run.load));
  } else if (trains) {
    constexpr std::int64_t kLeastRows = 10;
    const std::int64_t rows = std::ssize(texts.train.texts);
    texts.test = hold_out(texts.train, texts.hold_out);
    if (rows < kLeastRows || texts.train.texts.empty()) {
      throw Error(fmt::format("{}: {} rows are too few to hold a tenth out. Pass --test.",
                              options.run.data, rows));
    }
    fmt::print("test: {} of those texts, held out{}\n", texts.test.texts.size(),
               texts.test.texts.empty() ? "; pass --test for a score" : "");
  }
  if (trains && options.run.patience > 0) {
    texts.validation = hold_out(texts.train, HoldOut::by_text, 1);
    if (texts.validation.texts.empty() || texts.train.texts.empty()) {
      throw Error("there are too few texts to validate on a tenth of them. Leave --patience out.");
    }
    fmt::print("validation: {} of the training texts, held out\n", texts.validation.texts.size());
  }
  return texts;
}

std::optional<double> dropout_of(const Options& options) {
  return options.run.flags->has("--dropout") ? std::optional(options.architecture.dropout)
                                             : std::nullopt;
}

Classifier make_classifier(const Options& options, const Texts& texts) {
  if (!options.pretrained.empty()) {
    const bool has_length = options.run.flags->has("--max-length");
    return Classifier::from_pretrained(options.pretrained, texts.classes,
                                       has_length ? options.architecture.max_length : 0,
                                       dropout_of(options));
  }
  std::optional<bool> lower_case;
  if (options.letter_case != "auto") lower_case = options.letter_case == "lower";
  const data::Tokenizer tokenizer =
      options.vocab.empty() ? data::Tokenizer::from_texts(texts.train.texts,
                                                          {.lower_case = lower_case.value_or(true)})
                            : data::Tokenizer::read(options.vocab, {lower_case});
  Architecture sizes = options.architecture;
  sizes.vocabulary = tokenizer.size();
  sizes.classes = std::ssize(texts.classes.labels);
  // The saved file has only the tokens and their case, so no other setting of --vocab may count.
  return {data::Tokenizer(tokenizer.tokens(), {tokenizer.lower_case()}),
          texts.classes,
          {Model(sizes)},
          sizes};
}

/// The file decides the model, so a flag that asks for another is a mistake.
Classifier load_classifier(Options& options, const CommandLine& flags) {
  Classifier loaded = Classifier::load(options.run.load, dropout_of(options));
  const auto require = [&](const char* flag, auto is_same) {
    if (!flags.has(flag) || is_same()) return;
    throw Error(fmt::format("{} differs from what {} was trained with. Leave it out.", flag,
                            options.run.load));
  };
  const Architecture& saved = loaded.sizes;
  const Architecture& asked = options.architecture;
  require("--max-length", [&] { return asked.max_length == saved.max_length; });
  require("--width", [&] { return asked.width == saved.width; });
  require("--feedforward", [&] { return asked.feedforward == saved.feedforward; });
  require("--heads", [&] { return asked.heads == saved.heads; });
  require("--layers", [&] { return asked.layers == saved.layers; });
  require("--softmax", [&] { return asked.quiet_softmax == saved.quiet_softmax; });
  require("--vocab", [&] {
    return data::Tokenizer::read(options.vocab).tokens() == loaded.tokenizer.tokens();
  });
  require("--case", [&] {
    return options.letter_case != (loaded.tokenizer.lower_case() ? "keep" : "lower");
  });
  options.architecture = saved;
  options.softmax = saved.quiet_softmax ? "quiet" : "ordinary";
  return loaded;
}

void describe(const Classifier& classifier) {
  const Architecture& sizes = classifier.sizes;
  fmt::print("vocabulary: {} tokens, {}; a text keeps its first {}\n", sizes.vocabulary,
             classifier.tokenizer.lower_case() ? "uncased" : "cased", sizes.max_length);
  fmt::print("model: {} layers, width {}, {} heads, feed-forward {}, {} classes; {} parameters\n",
             sizes.layers, sizes.width, sizes.heads, sizes.feedforward, sizes.classes,
             nn::parameter_count(classifier.network));
}

void predict(const Classifier& classifier, const std::string& text, Report& report) {
  constexpr std::size_t kShown = 5;
  const std::vector<double> probabilities = classifier.probabilities(text, report.device);
  std::vector<std::size_t> ranked(probabilities.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, std::greater(), [&](std::size_t i) { return probabilities[i]; });
  ranked.resize(std::min(ranked.size(), kShown));
  const std::vector<std::string>& names = classifier.classes.names;
  fmt::print("prediction: {}\n", names[ranked[0]]);
  for (const std::size_t i : ranked)
    fmt::print("  {:5.1f} % {}\n", 100 * probabilities[i], names[i]);
  report.metrics.emplace_back("prediction", names[ranked[0]]);
  report.metrics.emplace_back("probability", probabilities[ranked[0]]);
}

void test(const Classifier& classifier, const Corpus& corpus, const std::string& id_column,
          const Options& options, Report& report) {
  Classification result(classifier.classes.names, options.run.test_predictions(), id_column,
                        /*writes_labels=*/true);
  evaluate(classifier, corpus, options.loader.options_for(report.device), options.run,
           options.run.testing_group(), result);
  fmt::print("test accuracy: {} of {} texts\n", percent(result.accuracy()), result.scored());
  report.metrics.emplace_back("test_accuracy", result.accuracy());
  result.report_classes(report, "texts");
  result.finish(report);
}

void run_with(Options& options, const CommandLine& flags) {
  Speedometer speed;
  const SavedModel saved(options.run.load, flags);
  options.complete(flags);
  Report report{.device = options.run.start()};
  std::optional<Classifier> loaded;
  if (!options.run.load.empty()) loaded = load_classifier(options, flags);
  const bool predicts = flags.has("--predict");
  Texts texts = read_texts(options, loaded ? &*loaded : nullptr, saved,
                           predicts || options.run.only_predicts());
  if (!options.run.test_predictions().empty() && texts.test.texts.empty()) {
    throw Error("--predictions has no texts to predict. Pass --predict-on or --test.");
  }
  Classifier classifier = loaded ? std::move(*loaded) : make_classifier(options, texts);
  if (classifier.is_pretrained()) options.fine_tune(classifier.sizes, flags);
  classifier.hold_out = texts.hold_out;
  classifier.description = describe_model(flags, texts.lists);
  nn::move_to(classifier.network, report.device);
  options.run.group.broadcast_model(classifier.network);
  describe(classifier);

  const std::string id_column = texts.test.id_column;
  const auto corpus_of = [&](LabeledText& part) {
    return classifier.corpus_of(std::exchange(part, {}));
  };
  const Corpora corpora{corpus_of(texts.train), corpus_of(texts.validation), corpus_of(texts.test)};
  const Corpus& corpus = corpora.train;
  report.config = flags.settings();
  report.metrics.emplace_back("training_tokens", corpus.tokens());
  if (corpus.size() > 0 && options.run.epochs > 0) {
    train(classifier, corpora, options, speed, report);
    report.add_losses();
    speed.add_to(report);
    empty_cache(report.device);  // Testing needs other sizes.
  } else {
    options.run.refuse_resume();
  }
  if (options.run.saves()) classifier.save(options.run.save);
  if (corpora.test.size() > 0) test(classifier, corpora.test, id_column, options, report);
  if (predicts) predict(classifier, options.predict, report);
  if (!options.run.predict_on.empty() && options.run.leads()) {
    predict_file(classifier, options, texts.lists["columns"], report);
  }

  report.config.emplace_back("generated_data", options.run.data.empty() && corpus.size() > 0);
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("text", "Classifies texts with a transformer encoder.", argc, argv, run_with);
}

}  // namespace examples::text
