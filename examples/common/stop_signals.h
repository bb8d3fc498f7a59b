// Defers SIGINT and SIGTERM until a checkpoint can be written.
#pragma once

#include <csignal>

namespace examples {

/// While it lives, Ctrl-C and SIGTERM are only noted, so that the program can stop where it is
/// safe. One that nobody has taken by the end is delivered then.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  /// The signal that has come since the last call, or 0.
  static int take();

 private:
  struct sigaction on_interrupt_ = {}, on_terminate_ = {};
};

}  // namespace examples
