// The runoff example's step, on the shapes of NeuralHydrology's CAMELS benchmark.
#pragma once

#include <cstdint>

#include "runoff/model.h"

namespace bench {

struct RunoffTrainer {
  static constexpr std::int64_t kDays = 365;
  static constexpr std::int64_t kWindows = 256;
  static constexpr std::int64_t kInputs = 5;
  static constexpr std::int64_t kAttributes = 27;

  RunoffTrainer(std::int64_t hidden, reprise::Device device,
                const reprise::distributed::Group& group = {})
      : model({.inputs = kInputs,
               .attributes = kAttributes,
               .hidden = hidden,
               .forget_bias = 3,
               .dropout = 0.4}),
        options{.max_gradient_norm = 1, .group = group} {
    reprise::nn::move_to(batch, device);
    reprise::nn::move_to(model, device);
    group.broadcast_model(model);
  }

  reprise::Tensor step() { return train_step(model, adam, batch, options); }

  examples::runoff::Batch batch{.inputs = reprise::randn({kDays, kWindows, kInputs}),
                                .attributes = reprise::randn({kWindows, kAttributes}),
                                .observed = reprise::randn({1, kWindows, 1}),
                                .spread = reprise::uniform({kWindows, 1}, 0.5, 1.5)};
  examples::runoff::Model model;
  reprise::nn::Adam adam{model};
  examples::runoff::StepOptions options;
};

}  // namespace bench
