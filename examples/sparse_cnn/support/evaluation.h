// Classifying many images: those of a test or a validation, and those of --predict-on.
#pragma once

#include "common/classification.h"
#include "images.h"

namespace examples::sparse_cnn {

/// The ranks of `group` share the work, and each gets the whole result.
void evaluate(const Model& model, const Subset& images, const Options& options,
              reprise::Device device, const Group& group, Classification& result);

/// Streams the images of --predict-on.
void predict_files(const Model& model, std::int64_t channels, const Names& classes,
                   const Options& options, Report& report);

}  // namespace examples::sparse_cnn
