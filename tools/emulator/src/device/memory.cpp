// Allocates and looks up regions, and explains the segfault when the host reads a device pointer.
#include "device/memory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iterator>
#include <string_view>
#include <utility>

#include "device/findings.h"

namespace reprise::emulator {
namespace {

constexpr std::size_t kReservedBytes = std::size_t{1} << 39;
constexpr std::size_t kGap = std::size_t{1} << 16;
constexpr std::size_t kPromisedAlignment = 256;  // Allocations get this much and no more.

Address guarded_range = 0;
struct sigaction previous_action;

// Explains a crash on a device pointer, and lets any crash recur under the previous handler.
void explain_segfault(int, siginfo_t* info, void*) {
  constexpr std::string_view kMessage = "emulator: host code dereferenced a device pointer.\n";
  if (address_of(info->si_addr) - guarded_range < kReservedBytes) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  }
  sigaction(SIGSEGV, &previous_action, nullptr);
}

}  // namespace

AddressSpace::AddressSpace()
    : reserved_(kReservedBytes, PROT_NONE), next_(address_of(reserved_.data()) + kGap) {
  guarded_range = address_of(reserved_.data());
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = explain_segfault;
  sigaction(SIGSEGV, &action, &previous_action);
}

Region& AddressSpace::allocate(MemoryKind kind, std::size_t bytes, int device) {
  const std::size_t span = (bytes / kGap + 2) * kGap;
  if (bytes > kReservedBytes || !is_device_address(next_ + span)) throw std::bad_alloc();

  // A pinned region's address is that of its storage, known only once the region exists.
  auto node = regions_.extract(regions_.try_emplace(next_, kind, bytes).first);
  Region& region = node.mapped();
  region.device = device;
  if (kind == MemoryKind::pinned) {
    region.address = address_of(region.storage.data());
  } else {
    region.address = std::exchange(next_, next_ + span) + kPromisedAlignment;
  }
  node.key() = region.address;
  return regions_.insert(std::move(node)).position->second;
}

Address AddressSpace::add_variable(std::span<const std::byte> initial, std::size_t bytes) {
  const Region& region = allocate(MemoryKind::variable, bytes, 0);
  std::ranges::copy(initial, region.storage.data());
  return region.address;
}

void AddressSpace::free(const Region& region) { regions_.erase(Address{region.address}); }

Region* AddressSpace::find(Address address, std::size_t bytes) {
  const auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return nullptr;
  Region& region = std::prev(after)->second;
  return region.contains(address, bytes) ? &region : nullptr;
}

Region& AddressSpace::at(Address address, std::size_t bytes) {
  if (Region* region = find(address, bytes)) return *region;
  for (const auto& [start, region] : regions_) {
    if (address + kGap / 2 < start || address > start + region.size + kGap / 2) continue;
    throw Fault(FindingKind::out_of_bounds,
                fmt::format("{} bytes at offset {} of an allocation of {} bytes.", bytes,
                            static_cast<std::int64_t>(address - start), region.size));
  }
  throw Fault(FindingKind::out_of_bounds,
              fmt::format("{} bytes at {:#x}, which is {}.", bytes, address,
                          is_device_address(address) ? "freed or was never allocated"
                                                     : "neither device nor pinned memory"));
}

bool AddressSpace::is_device_address(Address address) const {
  return address - address_of(reserved_.data()) < kReservedBytes;
}

std::size_t AddressSpace::bytes_in_use(int device) const {
  std::size_t total = 0;
  for (const auto& [address, region] : regions_) {
    if (region.kind == MemoryKind::device && region.device == device) total += region.size;
  }
  return total;
}

}  // namespace reprise::emulator
