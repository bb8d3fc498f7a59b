// The reference-counted memory behind tensors, and the logical clock that dates its writes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "reprise/kernels/device.h"

namespace reprise::detail {

/// A process-wide clock that orders allocations, autograd nodes and writes.
using Tick = std::uint64_t;
/// A tick that no one else gets.
Tick next_tick();
/// Later than every tick handed out so far.
Tick current_tick();

class Storage;
void recycle(Storage* storage) noexcept;

/// Shared ownership of a Storage. The count is inside it, so that the allocator can cache the two
/// together and a tensor costs no call to the heap.
class StorageRef {
 public:
  StorageRef() = default;
  explicit StorageRef(Storage* storage) noexcept;
  StorageRef(const StorageRef& other) noexcept : StorageRef(other.storage_) {}
  StorageRef(StorageRef&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  StorageRef& operator=(StorageRef other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~StorageRef();

  Storage* get() const { return storage_; }
  Storage* operator->() const { return storage_; }

 private:
  Storage* storage_ = nullptr;
};

/// The memory behind one or more tensors.
class Storage {
 public:
  /// Users may not write to the values of a pruned parameter behind its mask's back.
  void seal() { sealed = created; }
  bool is_sealed() const { return sealed != 0 && sealed == created; }
  /// Notes that a user has a pointer through which to write, now or at any later time.
  void expose() {
    written = current_tick();
    exposed = created;
  }
  bool is_exposed() const { return exposed == created; }

  std::byte* data = nullptr;
  std::size_t bytes = 0;     ///< As asked for.
  std::size_t capacity = 0;  ///< As the allocator holds it; 0 if the memory is not its own.
  Device device;
  Tick created = 0;  ///< Also its identity, since the object itself is reused.
  Tick sealed = 0;
  std::atomic<Tick> written = 0;
  std::atomic<Tick> exposed = 0;
  std::atomic<int> references = 0;
  std::atomic<int> references_from_traces = 0;
  int buffer = 0;                     ///< Its place in the trace of the step that made it, if any.
  StorageRef owner;                   ///< The storage that lends the memory, if any.
  std::shared_ptr<Storage*> witness;  ///< Lets a recording see whether this is still alive.
  Storage* next_free = nullptr;       ///< The link in the allocator's free list.
};

inline StorageRef::StorageRef(Storage* storage) noexcept : storage_(storage) {
  if (storage_ != nullptr) storage_->references.fetch_add(1, std::memory_order_relaxed);
}

inline StorageRef::~StorageRef() {
  if (storage_ != nullptr && storage_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    recycle(storage_);
  }
}

}  // namespace reprise::detail
