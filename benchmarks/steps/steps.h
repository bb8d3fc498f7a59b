// Whole training steps, on the shapes of the PyTorch peer's cases.
#pragma once

#include <cmath>
#include <functional>
#include <map>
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

inline void add_all_steps() {
  add_gcn_steps();
  add_lstm_steps();
  add_trajectory_steps();
  add_mlp_steps();
  add_text_steps();
  add_sparse_cnn_steps();
  add_user_model_steps();
  add_loader_epochs();
  add_trajectory_epochs();
}

/// What a trainer's step takes: its `next_batch()`, if it has several.
template <class Trainer>
auto step_arguments(Trainer& trainer) {
  if constexpr (requires { trainer.next_batch(); }) {
    return std::make_tuple(trainer.next_batch());
  } else {
    return std::tuple();
  }
}

/// Trains on one batch, and returns the loss.
using Step = std::function<reprise::Tensor()>;
using MakeStep = std::function<Step(reprise::Device, const reprise::CompileOptions&)>;

/// The steps that have been added, by name.
inline std::map<std::string, MakeStep>& steps() {
  static std::map<std::string, MakeStep> added;
  return added;
}

/// Registers `<name>/<device>/<eager|compiled>`. `make(device)` returns a pointer to an object
/// whose `step` trains on one batch and returns the loss. As in the peer, each step ends by reading
/// that.
template <class Make>
void add_step(const std::string& name, const Make& make) {
  steps()[name] = [make](reprise::Device device, const reprise::CompileOptions& options) -> Step {
    if (device.is_cuda() && reprise::precision() == reprise::Precision::fp32)
      reprise::set_precision(reprise::Precision::tf32);  // As the peer does.
    const auto trainer = make(device);
    auto step = reprise::compile(
        [trainer](const auto&... batch) { return trainer->step(batch...); }, options);
    return [trainer, step = std::make_shared<decltype(step)>(std::move(step))] {
      return std::apply(*step, step_arguments(*trainer));
    };
  };
  for (const reprise::Device device : devices()) {
    for (const bool compiled : {false, true}) {
      add(name + "/" + name_of(device) + (compiled ? "/compiled" : "/eager"), [=] {
        const auto run = [step = steps().at(name)(device, {.enabled = compiled})] {
          if (std::isfinite(step().item())) return;
          throw reprise::Error("the loss is no longer finite, so the timing would mean nothing");
        };
        return Workload{.run = run, .least_seconds = least_seconds_of(device, run)};
      });
    }
  }
}

}  // namespace bench
