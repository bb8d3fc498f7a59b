// The caching allocator's interface, with placeholders for traced tensors and adopted user memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "reprise/core/detail/storage.h"

namespace reprise::detail {

/// Whether REPRISE_EXACT_ALLOCATIONS is 1. Every storage is then an allocation of its own, of the
/// size asked for and never reused, so that a memory checker sees where each begins and ends.
bool allocates_exactly();

/// Memory from the device's cache, 256-byte aligned. `op` is for the OutOfMemory message.
StorageRef allocate_storage(const char* op, std::size_t bytes, Device device);

/// While it lives, an allocation on this thread that finds no room releases `storage`, and tries
/// again.
class ReleaseOnOutOfMemory {
 public:
  explicit ReleaseOnOutOfMemory(StorageRef& storage);
  ~ReleaseOnOutOfMemory();
  ReleaseOnOutOfMemory(const ReleaseOnOutOfMemory&) = delete;
  ReleaseOnOutOfMemory& operator=(const ReleaseOnOutOfMemory&) = delete;

  /// Releases all of this thread's expendable storages on `device`. False if there was none.
  static bool release_all(Device device);

 private:
  StorageRef& storage_;
  ReleaseOnOutOfMemory* outer_;
};

/// The address of every placeholder. No memory lies near it, so a view of one can be recognised.
inline constexpr std::uintptr_t kPlaceholderAddress = std::uintptr_t{1} << 62;
inline constexpr std::uintptr_t kPlaceholderSpan = std::uintptr_t{1} << 60;

inline std::uintptr_t as_integer(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}
inline bool is_in_placeholder(const void* address) {
  return as_integer(address) - kPlaceholderAddress < kPlaceholderSpan;
}
inline bool is_computed(const Storage& storage) { return !is_in_placeholder(storage.data); }

/// A storage without memory, for a tensor that has been traced but not yet computed.
StorageRef make_placeholder();
/// Makes a storage that holds none of the allocator's memory a placeholder again.
void reset_placeholder(Storage& storage) noexcept;
/// Gives a placeholder the memory of a storage from `allocate_storage`, which becomes a
/// placeholder.
void move_memory(Storage& from, Storage& placeholder) noexcept;

/// A storage over a user's memory, which `keeper`, if any, keeps alive.
StorageRef adopt_storage(std::byte* data, std::size_t bytes, Device device,
                         std::shared_ptr<const void> keeper);
bool is_adopted(const Storage& storage);

}  // namespace reprise::detail
