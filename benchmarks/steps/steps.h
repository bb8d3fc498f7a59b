// Whole training steps, on the shapes of the PyTorch peer's cases.
#pragma once

#include <cmath>
#include <memory>
#include <string>

#include "common/harness.h"

namespace bench {

void add_gcn_steps();
void add_lstm_steps();
void add_trajectory_steps();
void add_mlp_steps();
void add_text_steps();
void add_loader_epochs();
void add_trajectory_epochs();

/// Registers `<name>/<device>/<eager|compiled>`. `make(device)` returns a pointer to an object
/// whose `step()` trains on one batch and returns the loss. As in the peer, each step ends by
/// reading that.
template <class Make>
void add_step(const std::string& name, Make make) {
  for (const reprise::Device device : devices()) {
    for (const bool compiled : {false, true}) {
      add(name + "/" + name_of(device) + (compiled ? "/compiled" : "/eager"), [=] {
        if (device.is_cuda())
          reprise::set_precision(reprise::Precision::tf32);  // As the peer does.
        auto step = reprise::compile([trainer = make(device)] { return trainer->step(); },
                                     {.enabled = compiled});
        return Workload{.run = [step = std::make_shared<decltype(step)>(std::move(step))] {
          if (std::isfinite((*step)().item())) return;
          throw reprise::Error("the loss is no longer finite, so the timing would mean nothing");
        }};
      });
    }
  }
}

}  // namespace bench
