// The signal handler, which only notes the signal.
#include "common/stop_signals.h"

#include <atomic>
#include <cstdio>

namespace examples {
namespace {

std::atomic<int> noted = 0;
static_assert(std::atomic<int>::is_always_lock_free, "A signal handler writes it.");

}  // namespace

StopSignals::StopSignals() {
  struct sigaction note = {};
  note.sa_handler = [](int signal) { noted = signal; };
  note.sa_flags = SA_RESTART;
  sigaction(SIGINT, &note, &on_interrupt_);
  sigaction(SIGTERM, &note, &on_terminate_);
}

StopSignals::~StopSignals() {
  sigaction(SIGINT, &on_interrupt_, nullptr);
  sigaction(SIGTERM, &on_terminate_, nullptr);
  const int signal = take();
  if (signal == 0) return;
  std::fflush(stdout);
  std::raise(signal);
}

int StopSignals::take() { return noted.exchange(0); }

}  // namespace examples
