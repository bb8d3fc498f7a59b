// Stable argsort of rows on the CPU: an LSD radix sort, or for top-k and short rows a selection and
// a comparison sort.
//
// A task owns rows. Each value becomes an unsigned key in the order wanted, so that a whole row is
// sorted a byte at a time, without a comparison whose branch would be mispredicted.
#include "reprise/kernels/detail/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "cpu/runtime/support.h"

namespace reprise::detail {
namespace {

/// The two zeros are equal, and so are all NaNs, which come last.
std::uint32_t key_of(float value) {
  constexpr std::uint32_t kSign = 1U << 31;
  const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(value) & ~kSign;
  if (std::isnan(value)) return std::numeric_limits<std::uint32_t>::max();
  return std::signbit(value) ? kSign - magnitude : kSign + magnitude;
}

std::uint64_t key_of(std::int64_t value) {
  return static_cast<std::uint64_t>(value) ^ std::uint64_t{1} << 63;
}

/// A stable sort of the positions in `order`. Returns which of the two arrays holds the result.
template <class Key>
std::int64_t* sort_by_bytes(std::span<const Key> keys, std::int64_t* order, std::int64_t* spare) {
  Key differing = 0;
  for (const Key key : keys) differing |= key ^ keys[0];
  for (int shift = 0; shift < std::numeric_limits<Key>::digits; shift += 8) {
    const auto byte = [shift](Key key) { return key >> shift & 0xff; };
    if (byte(differing) == 0) continue;
    std::array<std::int64_t, 256> places{};
    for (const Key key : keys) ++places[byte(key)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::int64_t{0});
    for (const std::int64_t position : std::span(order, keys.size())) {
      spare[places[byte(keys[position])]++] = position;
    }
    std::swap(order, spare);
  }
  return order;
}

/// `scratch` has two words for each value.
template <class T>
void sort_row(std::span<const T> x, bool descending, std::int64_t* scratch,
              std::span<std::int64_t> indices) {
  constexpr std::size_t kShortestForBytes = 48;
  using Key = decltype(key_of(T{}));
  std::int64_t* order = scratch;
  auto* keys = reinterpret_cast<Key*>(scratch + x.size());
  std::iota(order, order + x.size(), std::int64_t{0});
  std::ranges::transform(x, keys,
                         [=](T value) { return descending ? ~key_of(value) : key_of(value); });

  if (indices.size() == x.size() && x.size() >= kShortestForBytes) {
    if (sort_by_bytes<Key>({keys, x.size()}, order, indices.data()) != order) return;
  } else {
    const auto before = [keys](std::int64_t a, std::int64_t b) {
      return keys[a] != keys[b] ? keys[a] < keys[b] : a < b;
    };
    std::nth_element(order, order + indices.size(), order + x.size(), before);
    std::sort(order, order + indices.size(), before);
  }
  std::copy_n(order, indices.size(), indices.data());
}

}  // namespace

Prepared prepare(const Sort& kernel, CpuStream&) {
  return {.scratch_bytes = 2 * kernel.x.numel() * sizeof(std::int64_t)};
}

void run(const Sort& kernel, CpuStream& stream) {
  constexpr std::int64_t kCostPerElement = 16;
  const std::int64_t length = kernel.x.shape[1];
  const std::int64_t k = kernel.indices.shape[1];
  with_wide_type(kernel.x.dtype, [&]<class T>(T) {
    const auto sort_rows = [&](std::int64_t begin, std::int64_t end) {
      std::int64_t* scratch = static_cast<std::int64_t*>(stream.scratch) + 2 * begin * length;
      for (std::int64_t row = begin; row < end; ++row) {
        sort_row(std::span<const T>(kernel.x.data<T>() + row * length, length), kernel.descending,
                 scratch, std::span(kernel.indices.data<std::int64_t>() + row * k, k));
      }
    };
    kernels::parallel_for(kernel.x.shape[0], cpu::items_per_task(kCostPerElement * length),
                          sort_rows);
  });
}

}  // namespace reprise::detail
