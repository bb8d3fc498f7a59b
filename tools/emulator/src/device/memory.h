// The emulated global address space: allocations with shadow memory, and guard gaps between them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "device/mapping.h"
#include "device/shadow.h"

namespace reprise::emulator {

/// A pointer as device code sees it.
using Address = std::uint64_t;

inline Address address_of(const void* pointer) { return std::bit_cast<Address>(pointer); }

enum class MemoryKind { device, pinned, variable, shared };

/// Bytes with their history: an allocation, a module's variable or a block's shared memory.
struct Region {
  Region(MemoryKind memory_kind, std::size_t bytes)
      : kind(memory_kind), size(bytes), storage(bytes), shadow(bytes) {}

  bool contains(Address first, std::size_t bytes) const {
    return first - address < size && bytes <= size - (first - address);
  }

  MemoryKind kind;
  std::size_t size;
  Address address = 0;
  int device = 0;
  Time valid_since = 1;  ///< Older accesses belong to an earlier block, and do not count.
  Time last_write = 0;
  Mapping storage;
  Shadow shadow;
};

/// Everything that device code can address globally.
///
/// Device addresses lie in a range that the host has reserved but cannot touch, and the bytes live
/// elsewhere. Addresses are never reused and have gaps between them, so that neither an overrun nor
/// a use after free lands in another allocation.
class AddressSpace {
 public:
  AddressSpace();

  Region& allocate(MemoryKind kind, std::size_t bytes, int device);
  Address add_variable(std::span<const std::byte> initial, std::size_t bytes);
  void free(const Region& region);

  /// The region that holds all of a range, or null.
  Region* find(Address address, std::size_t bytes = 1);

  /// The region that holds all of a range. Otherwise throws a Fault that says how the range misses.
  Region& at(Address address, std::size_t bytes);

  /// Whether an address is in the device range, allocated or not.
  bool is_device_address(Address address) const;

  std::size_t bytes_in_use(int device) const;

 private:
  Mapping reserved_;
  Address next_;
  std::map<Address, Region> regions_;
};

}  // namespace reprise::emulator
