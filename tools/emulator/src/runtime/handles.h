// A handle table, for the opaque handles of the CUDA runtime and the vendor libraries.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <utility>

namespace reprise::emulator {

/// The objects behind one kind of opaque handle. Handles are never reused, so a stale one is known.
template <class Handle, class Object>
class Handles {
 public:
  Handle add(Object object) {
    const auto handle = std::bit_cast<Handle>(next_ += kSpacing);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  /// Null for a handle that was destroyed or never created.
  Object* find(Handle handle) {
    const auto found = objects_.find(handle);
    return found != objects_.end() ? &found->second : nullptr;
  }

  bool remove(Handle handle) { return objects_.erase(handle) != 0; }

  auto begin() { return objects_.begin(); }
  auto end() { return objects_.end(); }

 private:
  static constexpr std::uintptr_t kSpacing = 16;  // Clear of special values: cudaStreamLegacy is 1.

  std::uintptr_t next_ = 0;
  std::map<Handle, Object> objects_;
};

}  // namespace reprise::emulator
