// The example's data, from files or generated, as loaders.
#pragma once

#include "sparse_cnn/options.h"

namespace examples::sparse_cnn {

struct Images {
  reprise::data::Loader<reprise::data::ImageBatch> train, test;
  std::int64_t channels, classes;
};

/// Prints what it found.
Images open_images(const Options& options, reprise::Device device);

}  // namespace examples::sparse_cnn
