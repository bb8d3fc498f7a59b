// The host callbacks that give a replay its live values, such as random draws.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "compile/trace.h"
#include "reprise/core/live.h"

namespace reprise::detail {

/// The live values that one call of a step made, in order.
class LiveValues {
 public:
  void add(int buffer, std::size_t launches_before, LiveSource source);
  void clear() { values_.clear(); }

  /// Whether an optimizer or a generator that a live value advances has been destroyed.
  bool has_lost_a_state() const;
  /// Makes the live values again, for another call.
  void fill(Bindings& bindings) const;
  /// Undoes the live values that an eager step would not have reached, had it failed in launch
  /// number `launches`.
  void undo_after(std::size_t launches) const;

 private:
  struct Value {
    bool is_lost() const { return has_state && state.expired(); }

    int buffer;
    std::size_t launches_before;
    bool has_state;
    std::weak_ptr<const void> state;
    std::function<void(void*)> fill;
    std::function<void()> undo;
  };

  std::vector<Value> values_;
};

}  // namespace reprise::detail
