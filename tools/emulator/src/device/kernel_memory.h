// Address translation for a running kernel: from a generic address to a PTX state space, with
// bounds and alignment checks.
#pragma once

#include <emulator/emulator.h>

#include <cstddef>
#include <span>
#include <vector>

#include "device/operation.h"
#include "device/program.h"
#include "device/statistics.h"

namespace reprise::emulator {

/// The memory that a running kernel sees through generic addresses: global, shared, local and its
/// parameters. A misaligned or out-of-bounds access throws a Fault.
class KernelMemory {
 public:
  KernelMemory(Operation& operation, const Program& program, std::span<const std::byte> parameters,
               Region& shared, std::size_t dynamic_shared_bytes, unsigned threads,
               KernelStatistics* statistics);

  /// Leaves the new block with uninitialised shared memory.
  void begin_block() { shared_.valid_since = operation_.ordering().now(); }

  /// `size` is a power of two, and the alignment that the access needs.
  const std::byte* read(Address address, std::size_t size, unsigned thread, AccessKind kind) {
    check_alignment(address, size);
    if (is_private(address)) return private_bytes(address, size, thread);
    const auto [region, offset] = locate(address, size);
    return operation_.read(region, offset, size, thread, kind);
  }

  void write(Address address, std::span<const std::byte> bytes, unsigned thread, AccessKind kind);

  /// Reads the start of an aligned chunk of global memory, as cp.async does.
  void read_prefix(Address address, std::size_t chunk, std::span<std::byte> bytes, unsigned thread);

  /// Starts a write that lands later. It can race from now on, and leaves nothing to read yet.
  void begin_write(Address address, std::span<const std::byte> bytes, unsigned thread);

  void count(Direction direction, const Lanes& addresses, LaneMask lanes, std::size_t size) {
    if (statistics_ != nullptr) count_request(*statistics_, direction, addresses, lanes, size);
  }

 private:
  struct Location {
    Region& region;
    std::size_t offset;
  };

  static bool is_private(Address address) {
    const Address window = address & kWindowMask;
    return window == kLocalWindow || window == kParameterWindow;
  }

  static void check_alignment(Address address, std::size_t size) {
    if ((address & (size - 1)) != 0) throw_misaligned(address, size);
  }

  Location locate(Address address, std::size_t size) {
    if ((address & kWindowMask) != kSharedWindow) {
      Region& region = operation_.region_at(address, size);
      return {region, address - region.address};
    }
    const Address within = address - kSharedWindow;
    const std::size_t index = within / kSharedSpacing - 1;
    if (index < shared_variables_.size()) {
      const auto& [start, storage] = shared_variables_[index];
      if (within >= start && within - start + size <= storage.size) {
        return {shared_, storage.offset + (within - start)};
      }
    }
    throw_outside_shared(within, size);
  }

  const std::byte* private_bytes(Address address, std::size_t size, unsigned thread);
  std::byte* local_bytes(Address address, std::size_t size, unsigned thread);
  [[noreturn]] static void throw_misaligned(Address address, std::size_t size);
  [[noreturn]] void throw_outside_shared(Address address, std::size_t size) const;

  Operation& operation_;
  std::span<const std::byte> parameters_;
  Region& shared_;
  std::vector<SharedVariable> shared_variables_;
  std::size_t frame_bytes_;
  std::vector<std::byte> frames_;
  KernelStatistics* statistics_;
};

}  // namespace reprise::emulator
