#include <memory>
#include <string>

#include "steps/runoff_trainer.h"
#include "steps/steps.h"

namespace bench {

void add_lstm_steps() {
  for (const std::int64_t hidden : {64, 128, 256}) {
    add_step("lstm/h" + std::to_string(hidden), [=](reprise::Device device) {
      return std::make_shared<RunoffTrainer>(hidden, device);
    });
  }
}

}  // namespace bench
