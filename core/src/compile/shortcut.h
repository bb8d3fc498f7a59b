// Replay without tracing, for a step that is compiled with `assume_static`.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "compile/live_values.h"
#include "compile/trace.h"
#include "reprise/core/detail/replayer.h"

namespace reprise::detail {

class Plan;

/// What a step with `assume_static` does in place of its C++: it binds the arguments, fills the
/// live values and builds the result.
class Shortcut {
 public:
  /// What the recorder saw besides the launches.
  struct Notes {
    /// A parameter or buffer as it was when the step first used it.
    struct Dependency {
      std::weak_ptr<Cell> cell;
      std::int64_t revision;
      bool frozen;
    };

    void depend_on(const std::shared_ptr<Cell>& cell) {
      dependencies.try_emplace(cell.get(), cell, cell->revision, cell->frozen);
    }

    LiveValues lives;
    std::unordered_map<const Cell*, Dependency> dependencies;
  };

  enum class Standing : std::uint8_t {
    applies,
    other_freezing,  ///< The shortcut will apply again when the same parameters are frozen.
    obsolete,        ///< Something that the step uses has been moved, replaced or destroyed.
  };

  /// The shortcut for the call that has just made `trace`. Null if that call did more than a
  /// shortcut can: if it kept a tensor, returned an autograd graph, or left a parameter frozen or
  /// unfrozen.
  static std::unique_ptr<Shortcut> make(Call& call, const Trace& trace, const Bindings& bindings,
                                        Notes notes);

  Standing standing() const;
  const Bindings& bind(std::span<const kernels::In> arguments);
  /// Replays the plan and builds the call's result. Call `bind` first.
  void replay(Call& call, Plan& plan, std::byte* arena);

 private:
  struct Result {
    int buffer = Trace::kNoBuffer;
    std::int64_t offset = 0;
    DType dtype = DType::float32;
    Shape shape;
    Strides strides;
    bool from_gradient = false;
  };

  bool read_results(Call& call, const Trace& trace);

  Notes notes_;
  Bindings bindings_;
  std::vector<Storage*> written_;  // The plan keeps these storages alive.
  std::vector<std::size_t> written_arguments_;
  std::vector<Result> results_;
  std::vector<StorageRef> computed_;          // By buffer, during a call.
  std::shared_ptr<const void> result_shell_;  // The result without its tensors.
  Tick known_to_ = 0;                         // The collector that has been shown the parameters.
};

}  // namespace reprise::detail
