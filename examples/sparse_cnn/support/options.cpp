// Each flag's name, range and help.
#include "options.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <sstream>

namespace examples::sparse_cnn {

std::vector<float> channel_numbers(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  const std::vector<float> numbers(std::istream_iterator<float>(words), {});
  return words.eof() && numbers.size() == 3 ? numbers : std::vector<float>();
}

void Options::add_to(CommandLine& flags) {
  run.add_to(flags);
  run.add_prediction_flags(flags, "The images (a file, or a folder of JPEGs and PNGs)");
  loader.add_to(flags);
  flags.set_role(Role::model);
  flags.add_choice("--model", model, "conv2|conv4|vgg11|resnet18|resnet50", "The network");
  flags.add("--size", size, 0, 4096, "The side to which images are brought; 0 for the model's own");
  flags.add_choice("--recipe", recipe, "quick|prunefl|finetune",
                   "Cross-entropy on plain images; PruneFL's loss, rate and augmentation; or that "
                   "of --pretrained");
  const auto are_three = [](const std::string& text) { return !channel_numbers(text).empty(); };
  flags.add_checked("--mean", mean, "R,G,B", are_three,
                    "For finetune: taken from each pixel, of 0 to 1");
  flags.add_checked("--stddev", stddev, "R,G,B", are_three,
                    "For finetune: what it is then divided by");
  flags.add("--crop-fraction", crop_fraction, 0.1, 1,
            "For finetune: the middle part of the shorter side that is kept");
  flags.add_choice("--interpolation", interpolation, "bilinear|bicubic", "For finetune");
  flags.set_role(Role::settled);
  flags.add("--density", density, 0, 1, "The share of weights to keep; with --adaptive, the most");
  flags.add_choice("--scope", scope, "layer|global", "Where the largest weights are sought");
  flags.add_switch("--gradual", gradual, "Prune over the first half of the pruned epochs");
  flags.add_switch("--adaptive", adaptive, "Let PruneFL choose, prune and regrow the weights");
  flags.add("--prune-every", prune_every, kRoundSteps, 1 << 30,
            "The steps between two masks of --gradual or --adaptive");
  flags.add_choice("--form", form, "auto|sparse|masked",
                   "Of pruned layers; auto takes the faster for each");
  flags.set_role(Role::future);
  flags.add("--momentum", momentum, 0, 1, "Of SGD");
  add_generated_size(flags, "--samples", samples, 20, 1'000'000,
                     "The size of the generated data set");
  flags.set_role(Role::free);
  flags.add("--pruned-epochs", pruned_epochs, 0, 1 << 30, "After pruning; as --epochs if left out");
  flags.add("--export", export_path, "FILE", "Write the weights dense, as PyTorch loads them");
  flags.add("--pretrained", pretrained, "DIR",
            "Start from this ResNet-18 or ResNet-50, with a new head");
  for (const char* flag : {"--load", "--model", "--recipe"}) {
    flags.forbid_together("--pretrained", flag, "it brings its own model and preprocessing");
  }
}

void Options::settle(const CommandLine& flags) {
  if (gradual && adaptive) {
    throw reprise::Error("--gradual and --adaptive are two ways to prune. Choose one.");
  }
  if ((adaptive || recipe == "prunefl") && !architecture().is_prunefls()) {
    throw reprise::Error("PruneFL has no settings for " + model +
                         ". Leave out --adaptive and --recipe prunefl.");
  }
  for (const std::string flag : {"--mean", "--stddev", "--crop-fraction", "--interpolation"}) {
    if (flags.has(flag) && recipe != "finetune")
      throw reprise::Error(flag + " needs --recipe finetune.");
  }
  if (!flags.has("--lr") && recipe == "finetune") run.lr = 3e-4;
  if (flags.has("--momentum") && recipe == "finetune") {
    throw reprise::Error("--momentum is of SGD, and fine-tuning uses AdamW. Leave it out.");
  }
  if (!flags.has("--pruned-epochs")) pruned_epochs = run.epochs;
  if (run.epochs == 0 && pruned_epochs == 0) run.refuse_resume();
  if (!flags.has("--lr") && recipe == "prunefl") run.lr = architecture().lr;
  if (!flags.has("--density") && adaptive) density = 1;
  rebuilds_early = !flags.has("--prune-every");
  if (size == 0) size = architecture().side;
}

const Architecture& Options::architecture() const {
  return *std::ranges::find(architectures(), model, &Architecture::name);
}

bool Options::rebuilds_after(std::int64_t steps) const {
  // After 10, 20, 40 and so on, so that a short run prunes too.
  constexpr std::int64_t kFirst = 2 * kRoundSteps;
  return steps % prune_every == 0 ||
         (rebuilds_early && steps < prune_every && steps % kFirst == 0 &&
          std::has_single_bit(static_cast<std::uint64_t>(steps / kFirst)));
}

nn::Schedule Options::schedule() const {
  const std::int64_t stair = architecture().stair_rounds;
  if (recipe != "prunefl" || stair == 0) return run.lr;
  return [lr = run.lr, stair](std::int64_t step) {
    const std::int64_t round = step / kRoundSteps / stair * stair;
    return lr * std::exp2(-static_cast<double>(round) / 10'000);
  };
}

}  // namespace examples::sparse_cnn
