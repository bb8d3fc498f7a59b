// `compile`: traces a step's kernel launches and replays them from a plan, which on a GPU is a CUDA
// Graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "reprise/core/detail/replayer.h"

namespace reprise {

struct CompileOptions {
  /// False runs every call eagerly, as does REPRISE_COMPILE=off in the environment.
  bool enabled = true;
  /// Your word that the step does the same on every call with the same arguments' shapes and
  /// numbers. Its C++ is then skipped once it has a plan, which saves the trace of a tiny step.
  /// Nothing checks that word: a changed branch, number or tensor variable goes unseen until
  /// `reset`.
  bool assume_static = false;
  /// Beyond this many plans, the one unused for longest is dropped.
  int max_plans = 16;
};

struct CompileStats {
  std::int64_t calls = 0;
  std::int64_t replays = 0;           ///< The other calls ran eagerly.
  std::int64_t plans = 0;             ///< The plans that are held.
  std::int64_t launches = 0;          ///< In the plan replayed last.
  std::int64_t dropped_launches = 0;  ///< Left out of that plan: nothing reads their results.
  std::size_t arena_bytes = 0;        ///< The temporaries of all plans.
  std::string why_eager;              ///< Why the last call did not replay; empty if it did.
};

/// A step that replays. See `compile`.
template <class Step>
class Compiled {
 public:
  Compiled(Step step, const CompileOptions& options) : step_(std::move(step)), replayer_(options) {}

  /// Performs exactly one step. A returned tensor that is older than the call is a copy. Results
  /// stay in autograd, unless the step has itself called `backward` through them.
  template <class... Args>
  auto operator()(const Args&... args) {
    detail::CallOf<Step, Args...> call(step_, args...);
    replayer_.run(call);
    return call.take_result();
  }

  /// Forgets all plans. Only a step with `assume_static` ever needs it.
  void reset() { replayer_.reset(); }
  CompileStats stats() const { return replayer_.stats(); }

 private:
  Step step_;
  detail::Replayer replayer_;
};

/// Makes a step faster, with the results that it has eagerly. Its C++ runs once on every call, as a
/// trace whose launches are compared with those of earlier calls. If they agree, a plan replays
/// them: on a GPU, as one CUDA Graph. Otherwise they run one by one, and become a plan when they
/// repeat.
///
/// Arguments and results are tensors, numbers, and structs with REPRISE_FIELDS, tuples or vectors
/// of them. Reading a tensor on the host inside the step throws. One thread calls it at a time.
template <class Step>
Compiled<Step> compile(Step step, const CompileOptions& options = {}) {
  return {std::move(step), options};
}

}  // namespace reprise
