// The gradient mode and the train or eval mode are scope guards, local to the thread. They nest, so
// one can cover part of a model.
//
// The main thread trains unless told otherwise. Any other thread, and a loader's dataset, may as
// well be serving: there, whatever depends on the mode throws until EvalMode or TrainMode states
// it.
#pragma once

#include <cstdint>

namespace reprise {
namespace detail {

enum class Mode : std::uint8_t { unstated, training, evaluation };

class [[nodiscard]] UseMode {
 public:
  explicit UseMode(Mode mode);
  ~UseMode();
  UseMode(const UseMode&) = delete;
  UseMode& operator=(const UseMode&) = delete;

 private:
  Mode previous_;
};

Mode current_mode();
/// `is_training`, with the name of the op that asks for its error.
bool trains(const char* op);

}  // namespace detail

/// While it lives, ops record nothing for `backward`. `NoGrad(false)` turns recording back on.
class [[nodiscard]] NoGrad {
 public:
  explicit NoGrad(bool active = true);
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool previous_;
};

/// While it lives, ops and layers behave as in evaluation: dropout drops nothing.
class [[nodiscard]] EvalMode {
 public:
  /// `EvalMode(false)` is a TrainMode.
  explicit EvalMode(bool active = true);

 private:
  detail::UseMode scope_;
};

/// While it lives, dropout drops, and batch norm uses the batch and updates its running statistics.
class [[nodiscard]] TrainMode {
 public:
  TrainMode();

 private:
  detail::UseMode scope_;
};

bool is_grad_enabled();
/// Throws where the mode has not been stated.
bool is_training();

}  // namespace reprise
