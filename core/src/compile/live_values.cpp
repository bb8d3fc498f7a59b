// Refills a step's live values for a replay, and undoes them after a failure.
#include "compile/live_values.h"

#include <algorithm>
#include <utility>

namespace reprise::detail {

void LiveValues::add(int buffer, std::size_t launches_before, LiveSource source) {
  values_.push_back({buffer, launches_before, source.state != nullptr, source.state,
                     std::move(source.fill), std::move(source.undo)});
}

bool LiveValues::has_lost_a_state() const { return std::ranges::any_of(values_, &Value::is_lost); }

void LiveValues::fill(Bindings& bindings) const {
  for (const Value& value : values_) {
    value.fill(bindings.host_bytes.data() + bindings.buffers[value.buffer].host_offset);
  }
}

void LiveValues::undo_after(std::size_t launches) const {
  for (const Value& value : values_) {
    if (value.launches_before >= launches && value.undo && !value.is_lost()) value.undo();
  }
}

}  // namespace reprise::detail
