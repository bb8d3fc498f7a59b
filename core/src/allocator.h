#pragma once

#include <cstddef>
#include <memory>

#include "reprise/core/detail/storage.h"

namespace reprise::detail {

/// Memory from the device's cache, 256-byte aligned. `op` is for the OutOfMemory message.
StorageRef allocate_storage(const char* op, std::size_t bytes, Device device);

/// A storage with an identity of its own over memory that `owner` holds. With neither data nor an
/// owner, it stands for a result that is traced but never computed.
StorageRef borrow_storage(std::byte* data, std::size_t bytes, Device device, StorageRef owner = {});

/// A storage over a user's memory, which `keeper`, if any, keeps alive.
StorageRef adopt_storage(std::byte* data, std::size_t bytes, Device device,
                         std::shared_ptr<const void> keeper);
bool is_adopted(const Storage& storage);

}  // namespace reprise::detail
