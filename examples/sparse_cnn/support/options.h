// The flags of `sparse_cnn`, and their defaults.
#pragma once

#include <string>

#include "architecture.h"
#include "common/command_line.h"
#include "common/run_options.h"

namespace examples::sparse_cnn {

/// Those of "0.5,0.4,0.3", or none if the text is anything but three numbers.
std::vector<float> channel_numbers(std::string text);

struct Options {
  RunOptions run{.epochs = 1, .lr = 0.02};
  LoaderFlags loader{.batch_size = 20};
  std::string model = "conv2";
  std::string recipe = "quick";
  double momentum = 0;
  double density = 0.1;
  std::int64_t pruned_epochs = 1;
  std::string scope = "layer";
  std::string form = "auto";
  bool gradual = false, adaptive = false;
  std::int64_t prune_every = 250;
  bool rebuilds_early = true;  ///< Unless --prune-every is given.
  std::int64_t size = 0;
  std::int64_t samples = 1000;
  std::string export_path, pretrained;
  // How the recipe "finetune" prepares an image.
  std::string mean = "0.485,0.456,0.406", stddev = "0.229,0.224,0.225";
  double crop_fraction = 0.875;
  std::string interpolation = "bilinear";

  void add_to(CommandLine& flags);
  /// Fills in the defaults that depend on other flags.
  void settle(const CommandLine& flags);

  const Architecture& architecture() const;
  Loss loss() const { return recipe == "prunefl" ? architecture().loss : Loss::cross_entropy; }
  nn::Schedule schedule() const;
  /// Whether --adaptive makes new masks after this many steps of its stage.
  bool rebuilds_after(std::int64_t steps) const;
};

}  // namespace examples::sparse_cnn
