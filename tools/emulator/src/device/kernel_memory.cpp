// A kernel's stores, its local and parameter memory, and the messages for bad addresses.
#include "device/kernel_memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

namespace reprise::emulator {
namespace {

// Local memory has no shadow. It starts as this pattern, which reads as NaN or -1, so that an
// uninitialised read is likely to be noticed.
constexpr std::byte kPoison{0xff};

[[noreturn]] void throw_outside(std::string_view what, std::size_t limit, Address offset,
                                std::size_t size) {
  throw Fault(FindingKind::out_of_bounds,
              fmt::format("{} bytes at offset {} of {} of {} bytes.", size,
                          static_cast<std::int64_t>(offset), what, limit));
}

}  // namespace

KernelMemory::KernelMemory(Operation& operation, const Program& program,
                           std::span<const std::byte> parameters, Region& shared,
                           std::size_t dynamic_shared_bytes, unsigned threads,
                           KernelStatistics* statistics)
    : operation_(operation),
      parameters_(parameters),
      shared_(shared),
      shared_variables_(program.shared_variables),
      frame_bytes_(program.local_bytes),
      frames_(threads * frame_bytes_, kPoison),
      statistics_(statistics) {
  shared_variables_.front().storage = {program.static_shared_bytes, dynamic_shared_bytes};
}

void KernelMemory::write(Address address, std::span<const std::byte> bytes, unsigned thread,
                         AccessKind kind) {
  check_alignment(address, bytes.size());
  if (is_private(address)) {
    std::ranges::copy(bytes, local_bytes(address, bytes.size(), thread));
    return;
  }
  const auto [region, offset] = locate(address, bytes.size());
  operation_.write(region, offset, bytes, thread, kind);
  if (kind != AccessKind::plain && region.kind != MemoryKind::shared) {
    operation_.ordering().acquire();
  }
}

void KernelMemory::read_prefix(Address address, std::size_t chunk, std::span<std::byte> bytes,
                               unsigned thread) {
  if (bytes.empty()) return;
  check_alignment(address, chunk);
  const auto [region, offset] = locate(address, bytes.size());
  std::copy_n(operation_.read(region, offset, bytes.size(), thread, AccessKind::plain),
              bytes.size(), bytes.begin());
}

void KernelMemory::begin_write(Address address, std::span<const std::byte> bytes, unsigned thread) {
  write(address, bytes, thread, AccessKind::plain);
  const auto [region, offset] = locate(address, bytes.size());
  region.shadow.forget(offset, bytes.size());
}

const std::byte* KernelMemory::private_bytes(Address address, std::size_t size, unsigned thread) {
  if ((address & kWindowMask) == kLocalWindow) return local_bytes(address, size, thread);
  const Address offset = address - kParameterWindow;
  if (offset + size > parameters_.size()) {
    throw_outside("the parameters", parameters_.size(), offset, size);
  }
  return &parameters_[offset];
}

std::byte* KernelMemory::local_bytes(Address address, std::size_t size, unsigned thread) {
  const Address offset = address - kLocalWindow;
  if (offset + size > frame_bytes_) throw_outside("local memory", frame_bytes_, offset, size);
  return &frames_[thread * frame_bytes_ + offset];
}

void KernelMemory::throw_misaligned(Address address, std::size_t size) {
  throw Fault(FindingKind::misaligned,
              fmt::format("{0} bytes at an address {1} above a multiple of {0}.", size,
                          address & (size - 1)));
}

void KernelMemory::throw_outside_shared(Address address, std::size_t size) const {
  const std::size_t nearest = std::clamp<std::size_t>(
      (address + kSharedSpacing / 2) / kSharedSpacing, 1, shared_variables_.size());
  const SharedVariable& variable = shared_variables_[nearest - 1];
  throw_outside(nearest == 1 ? "dynamic shared memory" : "a shared variable", variable.storage.size,
                address - variable.address, size);
}

}  // namespace reprise::emulator
