// Detects data races and uninitialised reads, by checking each access against shadow memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "device/findings.h"
#include "device/memory.h"
#include "device/ordering.h"
#include "device/program.h"

namespace reprise::emulator {

/// A kernel, copy or vendor call while it runs. All its memory accesses are checked here.
class Operation {
 public:
  Operation(std::string_view name, const Program* program, int device, AddressSpace& memory,
            Ordering ordering, FindingLog& log);

  Ordering& ordering() { return ordering_; }

  /// The instruction that findings and accesses are attributed to from now on.
  void set_site(std::uint32_t site) { site_ = site; }

  /// Reports a finding, once for each kind and instruction.
  void report(FindingKind kind, const std::string& message);

  /// A made-up measure of the work done, from which events get times that repeat.
  void add_cost(std::uint64_t cost) { cost_ += cost; }
  std::uint64_t cost() const { return cost_; }

  /// The region that holds a range. Throws a Fault if this device cannot reach it.
  Region& region_at(Address address, std::size_t bytes) {
    if (recent_ == nullptr || !recent_->contains(address, bytes)) look_up(address, bytes);
    return *recent_;
  }

  // One thread's accesses.

  const std::byte* read(Region& region, std::size_t offset, std::size_t size, unsigned thread,
                        AccessKind kind) {
    const Access access{ordering_.now(), site_, thread, kind};
    region.shadow.visit(offset, size, [&](Cell& cell, std::size_t at, std::size_t) {
      if (!is_initialized(region, cell)) [[unlikely]] {
        report_uninitialized(region, at, thread);
      }
      record_read(region, cell, access);
    });
    return region.storage.data() + offset;
  }

  void write(Region& region, std::size_t offset, std::span<const std::byte> bytes, unsigned thread,
             AccessKind kind);

  // Whole ranges, for copies and vendor calls.

  void read(Address source, std::span<std::byte> bytes);
  void write(Address destination, std::span<const std::byte> bytes);

  /// Copies between devices too. Uninitialised bytes stay so in device memory.
  void copy(Address destination, Address source, std::size_t size);

 private:
  static bool is_initialized(const Region& region, const Cell& cell) {
    return cell.write.time() >= region.valid_since || region.kind == MemoryKind::pinned ||
           region.kind == MemoryKind::variable;
  }

  static bool may_overlap(AccessKind read, AccessKind write) {
    return write == AccessKind::compare_and_swap ||
           (read != AccessKind::plain && write != AccessKind::plain);
  }

  bool is_concurrent(const Region& region, Access earlier, Access access) const {
    return earlier.time() >= region.valid_since && !ordering_.precedes(earlier, access.thread());
  }

  void record_read(const Region& region, Cell& cell, Access access) {
    if (is_concurrent(region, cell.write, access) &&
        !may_overlap(access.kind(), cell.write.kind())) {
      report_race(region, access, "reads", cell.write, "wrote");
    }
    cell.reads[is_concurrent(region, cell.reads[0], access) ? 1 : 0] = access;
  }

  void look_up(Address address, std::size_t bytes);
  std::string subject(unsigned thread) const;
  void report_uninitialized(const Region& region, std::size_t offset, unsigned thread);
  void report_race(const Region& region, Access access, std::string_view does, Access earlier,
                   std::string_view did);

  std::string_view name_;
  const Program* program_;
  int device_;
  AddressSpace& memory_;
  Ordering ordering_;
  FindingLog& log_;
  Region* recent_ = nullptr;
  std::uint32_t site_ = 0;
  std::uint64_t cost_ = 0;
  std::set<std::pair<FindingKind, std::uint32_t>> reported_;
};

/// " at file:line" for an instruction of a kernel, and nothing where there is no program.
std::string describe_site(const Program* program, std::size_t site);

}  // namespace reprise::emulator
