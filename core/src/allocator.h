#pragma once

#include <cstddef>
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
class Expendable {
 public:
  explicit Expendable(StorageRef& storage);
  ~Expendable();
  Expendable(const Expendable&) = delete;
  Expendable& operator=(const Expendable&) = delete;

  /// Releases all of this thread's on `device`. False if there was none.
  static bool release_all(Device device);

 private:
  StorageRef& storage_;
  Expendable* outer_;
};

/// A storage with an identity of its own over memory that `owner` holds. With neither data nor an
/// owner, it stands for a result that is traced but never computed.
StorageRef borrow_storage(std::byte* data, std::size_t bytes, Device device, StorageRef owner = {});

/// A storage over a user's memory, which `keeper`, if any, keeps alive.
StorageRef adopt_storage(std::byte* data, std::size_t bytes, Device device,
                         std::shared_ptr<const void> keeper);
bool is_adopted(const Storage& storage);

}  // namespace reprise::detail
