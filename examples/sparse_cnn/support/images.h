// The example's data, from files or generated, as loaders.
#pragma once

#include "common/fingerprint.h"
#include "common/saved_model.h"
#include "options.h"

namespace examples::sparse_cnn {

struct Images {
  reprise::data::Loader<reprise::data::ImageBatch> train, test;
  std::int64_t channels, classes;
  Names class_names;               ///< None for generated images.
  reprise::data::ImageSet source;  ///< What `train` reads.

  void add_to(Fingerprint& data) const;
};

/// Prints what it found. Classes are numbered as the saved model knows them.
Images open_images(const Options& options, const SavedModel& saved, reprise::Device device);

}  // namespace examples::sparse_cnn
