// Each flag's name, range and help.
#include "options.h"

namespace examples::gpt {

void Options::add_to(CommandLine& flags) {
  run.add_to(flags);
  loader.add_to(flags);
  flags.set_role(Role::free);
  flags.add("--pretrained", pretrained, "DIR", "Start from this GPT-2 from Hugging Face");
  flags.add("--tokenizer", tokenizer, "PATH",
            "A tokenizer.json for a new model. Without it, each byte is a token");
  flags.add("--encoding", encoding, "NAME", "Of a text that is not UTF-8, as windows-1252");
  flags.add_checked(
      "--prompt", prompt, "TEXT", [](const std::string&) { return true; },
      "Go on from this text; with a model and no --data, only that");
  flags.add("--tokens", tokens, 1, 1 << 30, "The most to generate");
  flags.add("--temperature", sampling.temperature, 0, 1e6, "0 always takes the likeliest token");
  flags.add("--top-k", sampling.top_k, 0, 1 << 30,
            "Draw from so many of the likeliest tokens; 0 for all");
  flags.add("--top-p", sampling.top_p, 0, 1,
            "And from the fewest of those that have this probability");
  add_generated_size(flags, "--sentences", sentences, 10, 10'000'000,
                     "The length of the generated text");
  flags.set_role(Role::settled);
  flags.add("--context", context, 2, 1 << 20, "The tokens of a training window");
  flags.add("--width", sizes.width, 1, 1 << 16, "Of a new model");
  flags.add("--heads", sizes.heads, 1, 1 << 16, "Of a new model; they divide the width");
  flags.add("--layers", sizes.layers, 1, 1000, "Of a new model");
  flags.set_role(Role::future);
  flags.add("--dropout", sizes.dropout, 0, 1, "Everywhere; a trained model has its own default");
  flags.forbid_together("--pretrained", "--load", "it brings its own weights");
  for (const char* model : {"--pretrained", "--load"}) {
    for (const char* flag : {"--tokenizer", "--width", "--heads", "--layers"}) {
      flags.forbid_together(model, flag, "it brings its own model and tokenizer");
    }
  }
}

}  // namespace examples::gpt
