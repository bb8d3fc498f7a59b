// Race detection for writes and copies, and the messages for races and uninitialised reads.
#include "device/operation.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace reprise::emulator {
namespace {

constexpr std::size_t kBytesPerUnitOfCost = 128;  // One warp's worth of floats.

}  // namespace

std::string describe_site(const Program* program, std::size_t site) {
  if (program == nullptr) return {};
  const SourceLine& source = program->sites[site].outermost;
  return fmt::format(" at {}:{}", source.file, source.line);
}

Operation::Operation(std::string_view name, const Program* program, int device,
                     AddressSpace& memory, Ordering ordering, FindingLog& log)
    : name_(name),
      program_(program),
      device_(device),
      memory_(memory),
      ordering_(std::move(ordering)),
      log_(log) {}

void Operation::report(FindingKind kind, const std::string& message) {
  if (!reported_.emplace(kind, site_).second) return;
  const auto [outermost, innermost] = program_ != nullptr ? program_->sites[site_] : Site{};
  Finding finding{kind, std::string(name_), std::string(outermost.file), outermost.line, message};
  if (innermost != outermost) {
    finding.message += fmt::format(" Inlined from {}:{}.", innermost.file, innermost.line);
  }
  log_.report(finding);
}

void Operation::write(Region& region, std::size_t offset, std::span<const std::byte> bytes,
                      unsigned thread, AccessKind kind) {
  const Access access{ordering_.now(), site_, thread, kind};
  std::byte* const data = region.storage.data();
  region.shadow.visit(offset, bytes.size(), [&](Cell& cell, std::size_t at, std::size_t size) {
    if (is_concurrent(region, cell.write, access)) {
      const bool both_atomic = kind != AccessKind::plain && cell.write.kind() != AccessKind::plain;
      // Threads of one launch that all set a flag to the same value agree on the outcome.
      const bool same_value = cell.write.time() >= ordering_.start() &&
                              std::memcmp(data + at, &bytes[at - offset], size) == 0;
      if (!both_atomic && !same_value) report_race(region, access, "writes", cell.write, "wrote");
    }
    for (const Access earlier : cell.reads) {
      if (is_concurrent(region, earlier, access) && !may_overlap(earlier.kind(), kind)) {
        report_race(region, access, "writes", earlier, "read");
      }
    }
    cell = {access, {}};
  });
  std::ranges::copy(bytes, data + offset);
  region.last_write = ordering_.now();
}

void Operation::read(Address source, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  Region& region = region_at(source, bytes.size());
  std::copy_n(read(region, source - region.address, bytes.size(), 0, AccessKind::plain),
              bytes.size(), bytes.begin());
  add_cost(bytes.size() / kBytesPerUnitOfCost);
}

void Operation::write(Address destination, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  Region& region = region_at(destination, bytes.size());
  write(region, destination - region.address, bytes, 0, AccessKind::plain);
  add_cost(bytes.size() / kBytesPerUnitOfCost);
}

void Operation::copy(Address destination, Address source, std::size_t size) {
  Region& from = memory_.at(source, size);
  Region& to = memory_.at(destination, size);
  const std::size_t from_offset = source - from.address;
  const std::size_t to_offset = destination - to.address;
  const Access access{ordering_.now(), site_, 0, AccessKind::plain};

  std::vector<Extent> holes;
  from.shadow.visit(from_offset, size, [&](Cell& cell, std::size_t at, std::size_t bytes) {
    if (!is_initialized(from, cell)) holes.push_back({at - from_offset, bytes});
    record_read(from, cell, access);
  });
  if (!holes.empty() && to.kind == MemoryKind::pinned) {
    report_uninitialized(from, from_offset + holes.front().offset, 0);
  }
  write(to, to_offset, {from.storage.data() + from_offset, size}, 0, AccessKind::plain);
  for (const Extent hole : holes) to.shadow.forget(to_offset + hole.offset, hole.size);
  add_cost(size / kBytesPerUnitOfCost);
}

void Operation::look_up(Address address, std::size_t bytes) {
  Region& region = memory_.at(address, bytes);
  if (region.kind == MemoryKind::device && region.device != device_) {
    throw Fault(FindingKind::out_of_bounds,
                fmt::format("device {} cannot reach memory of device {}.", device_, region.device));
  }
  recent_ = &region;
}

std::string Operation::subject(unsigned thread) const {
  return program_ != nullptr ? fmt::format("thread {}", thread) : "it";
}

void Operation::report_uninitialized(const Region& region, std::size_t offset, unsigned thread) {
  if (reported_.contains({FindingKind::uninitialized, site_})) return;
  const std::string place =
      region.kind == MemoryKind::shared
          ? "shared memory that nothing has written, or that a cp.async has yet to fill"
          : fmt::format("offset {} of an allocation of {} bytes, which nothing has written", offset,
                        region.size);
  report(FindingKind::uninitialized, fmt::format("{} reads {}.", subject(thread), place));
}

void Operation::report_race(const Region& region, Access access, std::string_view does,
                            Access earlier, std::string_view did) {
  const PastOperation* const other = ordering_.unordered_at(earlier.time());
  FindingKind kind = FindingKind::global_race;
  if (region.kind == MemoryKind::shared) kind = FindingKind::shared_race;
  if (other != nullptr) kind = FindingKind::missing_synchronization;
  if (reported_.contains({kind, site_})) return;

  std::string rest;
  if (other != nullptr) {
    rest = fmt::format("{} {}{} on another stream, with no event or synchronisation between them",
                       other->name, did, describe_site(other->program, earlier.site()));
  } else if (ordering_.in_this_block(earlier)) {
    rest = fmt::format("{} {}{}, with no barrier between them", subject(earlier.thread()), did,
                       describe_site(program_, earlier.site()));
  } else {
    rest = fmt::format("another block {}{}", did, describe_site(program_, earlier.site()));
  }
  report(kind, fmt::format("{} {} what {}.", subject(access.thread()), does, rest));
}

}  // namespace reprise::emulator
