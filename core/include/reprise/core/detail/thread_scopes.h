// Scope guards, local to the thread, under which a loader runs a user's dataset.
#pragma once

#include <cstdint>

#include "reprise/core/detail/storage.h"
#include "reprise/kernels/device.h"

namespace reprise {

class Generator;

namespace detail {

/// While it lives, `default_generator()` is the one given, and the thread's own is left alone.
class [[nodiscard]] UseGenerator {
 public:
  explicit UseGenerator(Generator& generator);
  ~UseGenerator();
  UseGenerator(const UseGenerator&) = delete;
  UseGenerator& operator=(const UseGenerator&) = delete;

 private:
  Generator* previous_;
};

/// What this thread last gave `manual_seed`, or else what any thread did, or else 0.
std::uint64_t last_manual_seed();

/// While it lives, new CPU tensors are pinned for `destination`, if that is a GPU.
class [[nodiscard]] PinNewTensors {
 public:
  explicit PinNewTensors(Device destination);
  ~PinNewTensors();
  PinNewTensors(const PinNewTensors&) = delete;
  PinNewTensors& operator=(const PinNewTensors&) = delete;

 private:
  Device previous_;
};

bool is_pinned(const Storage& storage);

}  // namespace detail
}  // namespace reprise
