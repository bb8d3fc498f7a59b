// Counts the global memory sectors and shared memory bank conflicts of a warp's access.
#include "device/statistics.h"

#include <algorithm>
#include <array>
#include <vector>

#include "device/program.h"

namespace reprise::emulator {
namespace {

constexpr std::size_t kBanks = 32;
constexpr std::size_t kBankBytes = 4;

// The distinct units of `unit` bytes in which the lanes' addresses lie.
std::vector<Address> distinct_units(const Lanes& addresses, LaneMask lanes, std::size_t unit) {
  std::vector<Address> units;
  for_each_lane(lanes, [&](unsigned lane) { units.push_back(addresses[lane] / unit); });
  std::ranges::sort(units);
  units.erase(std::unique(units.begin(), units.end()), units.end());
  return units;
}

// One pass serves 128 bytes: a warp of words, half a warp of pairs or a quarter of quadruples. Only
// different words of one bank within such a group conflict.
std::int64_t count_bank_conflicts(const Lanes& addresses, LaneMask lanes, std::size_t size) {
  const std::size_t unit = std::max(size, kBankBytes);
  const std::size_t group_size = kBanks * kBankBytes / unit;
  std::int64_t conflicts = 0;
  for (std::size_t first = 0; first < kWarpSize; first += group_size) {
    const LaneMask group = lanes & (kAllLanes >> (kWarpSize - group_size) << first);
    std::array<int, kBanks> passes{};
    for (const Address index : distinct_units(addresses, group, unit)) ++passes[index % group_size];
    conflicts += std::max(std::ranges::max(passes) - 1, 0);
  }
  return conflicts;
}

}  // namespace

void count_request(KernelStatistics& statistics, Direction direction, const Lanes& addresses,
                   LaneMask lanes, std::size_t size) {
  LaneMask shared = 0;
  LaneMask global = 0;
  for_each_lane(lanes, [&](unsigned lane) {
    const Address window = addresses[lane] & kWindowMask;
    if (window == kSharedWindow) shared |= 1U << lane;
    if (window == 0) global |= 1U << lane;
  });
  if (shared != 0) {
    ++statistics.shared_requests;
    statistics.bank_conflicts += count_bank_conflicts(addresses, shared, size);
  }
  Traffic& traffic = direction == Direction::load ? statistics.loads : statistics.stores;
  traffic.sectors += std::ssize(distinct_units(addresses, global, kSectorBytes));
  traffic.useful_bytes +=
      static_cast<std::int64_t>(distinct_units(addresses, global, size).size() * size);
}

}  // namespace reprise::emulator
