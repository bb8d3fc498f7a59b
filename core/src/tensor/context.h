// The thread-local state that ops consult: modes, the backward pass, the tracer and the profiler.
#pragma once

#include "reprise/core/modes.h"

namespace reprise::detail {

class Collector;
class Recorder;
struct Node;
struct Recomputation;

/// Everything that changes what an op does on this thread.
struct Context {
  bool grad_enabled = true;
  Mode mode = Mode::unstated;
  const Node* backward_node = nullptr;  ///< The op whose gradient is being computed.
  bool retains_graph = false;           ///< Whether `backward` may pass through the op again.
  bool creates_graph = false;           ///< Whether `backward` is itself being recorded.
  bool wants_dense_gradients = false;
  Recomputation* recomputation = nullptr;  ///< The innermost `checkpoint` that is running.
  bool checks_nan = false;
  Recorder* recorder = nullptr;
  Recorder* hidden_recorder = nullptr;  ///< The recorder that an Unrecorded has set aside.
  Collector* collector = nullptr;
  int profiler_pauses = 0;
  const char* scope = "";  ///< The innermost Profiler::Scope, with those around it.

  Collector* active_collector() const { return profiler_pauses == 0 ? collector : nullptr; }
  /// Whether a profile may show what runs now, if only through a later replay.
  bool is_observed() const { return collector != nullptr || recorder != nullptr; }
};

extern constinit thread_local Context context;

/// Gives a variable another value for a while.
template <class T>
class [[nodiscard]] ScopedValue {
 public:
  ScopedValue(T& variable, T value) : variable_(variable), previous_(variable) { variable = value; }
  ~ScopedValue() { variable_ = previous_; }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T previous_;
};

}  // namespace reprise::detail
