// The example's data, from files or generated, as loaders.
#pragma once

#include "common/fingerprint.h"
#include "common/saved_model.h"
#include "options.h"

namespace examples::sparse_cnn {

struct Subset {
  reprise::data::ImageSet set;
  std::vector<std::int64_t> indices = {};
};

struct Images {
  reprise::data::Loader<reprise::data::ImageBatch> train;
  Subset validation, test;  ///< The first is for --patience.
  std::int64_t channels, classes;
  Names class_names;               ///< None for generated images.
  reprise::data::ImageSet source;  ///< What `train` reads.

  void add_to(Fingerprint& data) const;
};

reprise::data::ImageOptions transforms(const Options& options, std::int64_t channels,
                                       bool is_training);

/// Grey images are repeated for a model that takes three channels.
reprise::data::ImageSet with_channels(const reprise::data::ImageSet& set, std::int64_t channels);

/// Prints what it found. Classes are numbered as the saved model knows them.
Images open_images(const Options& options, const SavedModel& saved, reprise::Device device);

}  // namespace examples::sparse_cnn
