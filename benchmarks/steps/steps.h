// Whole training steps, on the shapes of the PyTorch peer's cases.
#pragma once

#include <cmath>
#include <memory>
#include <string>
#include <tuple>

#include "common/harness.h"

namespace bench {

void add_gcn_steps();
void add_lstm_steps();
void add_trajectory_steps();
void add_mlp_steps();
void add_text_steps();
void add_sparse_cnn_steps();
void add_user_model_steps();
void add_loader_epochs();
void add_trajectory_epochs();

/// What a trainer's step takes: its `next_batch()`, if it has several.
template <class Trainer>
auto step_arguments(Trainer& trainer) {
  if constexpr (requires { trainer.next_batch(); }) {
    return std::make_tuple(trainer.next_batch());
  } else {
    return std::tuple();
  }
}

/// Registers `<name>/<device>/<eager|compiled>`. `make(device)` returns a pointer to an object
/// whose `step` trains on one batch and returns the loss. As in the peer, each step ends by reading
/// that.
template <class Make>
void add_step(const std::string& name, const Make& make) {
  for (const reprise::Device device : devices()) {
    for (const bool compiled : {false, true}) {
      add(name + "/" + name_of(device) + (compiled ? "/compiled" : "/eager"), [=] {
        if (device.is_cuda() && reprise::precision() == reprise::Precision::fp32)
          reprise::set_precision(reprise::Precision::tf32);  // As the peer does.
        const auto trainer = make(device);
        auto step =
            reprise::compile([trainer](const auto&... batch) { return trainer->step(batch...); },
                             {.enabled = compiled});
        const auto run = [trainer, step = std::make_shared<decltype(step)>(std::move(step))] {
          if (std::isfinite(std::apply(*step, step_arguments(*trainer)).item())) return;
          throw reprise::Error("the loss is no longer finite, so the timing would mean nothing");
        };
        return Workload{.run = run, .least_seconds = least_seconds_of(device, run)};
      });
    }
  }
}

}  // namespace bench
