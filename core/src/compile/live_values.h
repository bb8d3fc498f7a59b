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

  /// Whether an optimizer or a generator that one of them advances has been destroyed.
  bool has_lost_a_state() const;
  /// Makes them again, for another call.
  void fill(Bindings& bindings) const;
  /// Undoes those that an eager step would not have reached, had it failed in its `launches`th.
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
