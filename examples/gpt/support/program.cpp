// A whole run: makes or loads the model, trains and tests it, and generates.
#include "program.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "../training.h"
#include "common/job.h"
#include "windows.h"

namespace examples::gpt {
namespace {

using namespace reprise;

LanguageModel open_model(Options& options, const CommandLine& flags) {
  if (options.pretrained.empty() && options.run.load.empty()) {
    options.sizes.positions = options.context;
    return LanguageModel::make(options.tokenizer.empty() ? data::Tokenizer::bytes()
                                                         : data::Tokenizer::read(options.tokenizer),
                               options.sizes);
  }
  const auto dropout = flags.has("--dropout") ? std::optional(options.sizes.dropout) : std::nullopt;
  LanguageModel language = options.pretrained.empty()
                               ? LanguageModel::load(options.run.load, dropout)
                               : LanguageModel::from_pretrained(options.pretrained, dropout);
  options.sizes = language.model.config;
  if (!flags.has("--lr")) options.run.lr = 5e-5;
  if (!flags.has("--context")) options.context = std::min(options.context, options.sizes.positions);
  if (options.context > options.sizes.positions) {
    throw Error(fmt::format("--context is {}, but the model has only {} positions.",
                            options.context, options.sizes.positions));
  }
  return language;
}

/// A terminal would obey the control characters that a model can write.
void show(std::string text) {
  std::erase_if(text,
                [](unsigned char c) { return (c < ' ' && c != '\n' && c != '\t') || c == 0x7F; });
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

/// Shows `text` from `shown` on, with escapes for what a terminal should not get. Unless it is
/// whole, a last character that may lack bytes is left for the next call.
void show_characters(std::string_view text, std::size_t& shown, bool is_whole) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
  while (shown < text.size()) {
    const unsigned char first = byte(shown);
    std::size_t end = shown + 1;
    while (first >= 0x80 && end < text.size() && (byte(end) & 0xC0) == 0x80) ++end;
    if (first >= 0x80 && end == text.size() && !is_whole) return;
    const std::string character(text.substr(shown, end - shown));
    const std::string quoted = fmt::format("{:?}", character);
    const bool is_plain = first == '\n' || first == '\t' || (first >= ' ' && first <= '~');
    show(is_plain ? character : quoted.substr(1, quoted.size() - 2));
    shown = end;
  }
}

void generate(LanguageModel& language, const Options& options, Report& report) {
  const data::Tokenizer& tokenizer = language.tokenizer;
  const std::optional<std::int32_t> end = language.end_of_text();
  std::vector<std::int32_t> ids =
      tokenizer.encode(options.prompt, {.add_special_tokens = tokenizer.encode("").size() == 1});
  if (ids.empty()) ids = end ? std::vector{*end} : tokenizer.encode("\n");
  const std::int64_t positions = language.model.config.positions;
  if (std::ssize(ids) > positions) {
    fmt::print("prompt: of its {} tokens, the model reads the last {}\n", ids.size(), positions);
  }
  // A token's time is that of reading the weights.
  if (precision() == Precision::bf16) nn::convert_to(language.model, DType::bfloat16);
  Writer writer(language.model, std::min(positions, std::ssize(ids) + options.tokens),
                options.sampling, !options.run.eager);
  writer.start(ids);

  show("\n" + options.prompt);
  std::vector<std::int64_t>& generated = report.metric_lists["generated_ids"];
  std::string text;
  std::size_t shown = 0;
  const Profiler profiler;
  for (std::int32_t last = ids.back(); std::ssize(generated) < options.tokens;) {
    const std::int32_t id = writer.next();
    generated.push_back(id);
    if (id == end) break;
    if (id >= tokenizer.size()) continue;  // Some models have spare rows.
    // With the token before it, since WordPiece decides on a space by both.
    const std::string piece =
        tokenizer.decode(std::vector{last, id}).substr(tokenizer.decode({&last, 1}).size());
    text += piece;
    show_characters(text, shown, false);
    last = id;
  }
  show_characters(text, shown, true);
  fmt::print("\n");
  report.add_metrics(
      {{"generated_text", text}, {"token_ms", 1e3 * profiler.profile().median_step_seconds}});
  report.adopt(profiler, writer.stats());
}

void run_with(Options& options, const CommandLine& flags) {
  Report report{.device = options.run.start()};
  LanguageModel language = open_model(options, flags);
  Gpt& model = language.model;
  nn::move_to(model, report.device);
  options.run.group.broadcast_model(model);
  report.config = flags.settings();
  const Config& sizes = model.config;
  fmt::print(
      "model: GPT-2, {} layers, width {}, {} heads, {} tokens, {} positions; {} parameters\n",
      sizes.layers, sizes.width, sizes.heads, sizes.vocabulary, sizes.positions,
      nn::parameter_count(model));

  const bool is_new = options.pretrained.empty() && options.run.load.empty();
  const bool only_generates = !is_new && flags.has("--prompt") && options.run.data.empty();
  if (only_generates || options.run.epochs == 0) options.run.refuse_resume();
  const Windows windows = only_generates ? Windows() : read_windows(options, language.tokenizer);
  if (!only_generates && options.run.epochs > 0) train(language, windows.train, options, report);
  if (options.run.saves()) language.save(options.run.save);
  if (!only_generates) {
    empty_cache(report.device);  // Testing needs other sizes.
    const double loss = evaluate(model, windows.test, options);
    fmt::print("test: loss {:.4f}, perplexity {:.2f}\n", loss, std::exp(loss));
    report.add_metrics({{"test_loss", loss}, {"test_perplexity", std::exp(loss)}});
  }
  if (options.run.leads()) generate(language, options, report);
  report.config.emplace_back("generated_data", options.run.data.empty() && !only_generates);
  finish(report, options.run);
}

}  // namespace

int run(int argc, const char* const* argv) {
  return run_example("gpt", "Trains GPT-2 on a text, and generates more of it.", argc, argv,
                     run_with);
}

}  // namespace examples::gpt
