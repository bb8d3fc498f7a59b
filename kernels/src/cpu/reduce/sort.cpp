// Stable argsort of rows on the CPU: an MSD radix sort, or for a few places of a long row a heap.
//
// A task owns rows, and the buckets of a long one are shared out in turn. Each value becomes an
// unsigned key in the order wanted, which moves together with its position.
#include "reprise/kernels/detail/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "cpu/runtime/support.h"

namespace reprise::detail {
namespace {

constexpr std::int64_t kSortCostPerElement = 16;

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

template <class Word>
struct Keyed {
  Word key, position;
  auto operator<=>(const Keyed&) const = default;
};

template <class Word>
void sort_by_insertion(std::span<Keyed<Word>> entries) {
  for (std::size_t i = 1; i < entries.size(); ++i) {
    const Keyed<Word> entry = entries[i];
    std::size_t place = i;
    for (; place > 0 && entry.key < entries[place - 1].key; --place)
      entries[place] = entries[place - 1];
    entries[place] = entry;
  }
}

/// Deals the entries into buckets by the highest bits in which they differ, and sorts those.
template <class Word>
void sort_by_digits(std::span<Keyed<Word>> entries, Keyed<Word>* spare) {
  constexpr std::int64_t kMostInserted = 24;
  constexpr int kMostBits = 11;
  const std::int64_t count = std::ssize(entries);
  if (count <= kMostInserted) return sort_by_insertion(entries);
  Word differing = 0;
  for (const Keyed<Word>& entry : entries) differing |= entry.key ^ entries[0].key;
  if (differing == 0) return;
  const auto top = static_cast<int>(std::bit_width(differing));
  const int bits = std::min({top, kMostBits, static_cast<int>(std::bit_width(entries.size())) + 1});
  const std::int64_t buckets = std::int64_t{1} << bits;
  std::array<std::int64_t, 1 << kMostBits> ends;
  const auto deal = [&](const Keyed<Word>* from, Keyed<Word>* to, int shift) {
    const std::span<const Keyed<Word>> dealt(from, count);
    const auto digit = [=](const Keyed<Word>& entry) { return entry.key >> shift & (buckets - 1); };
    std::fill_n(ends.begin(), buckets, 0);
    for (const Keyed<Word>& entry : dealt) ++ends[digit(entry)];
    std::exclusive_scan(ends.begin(), ends.begin() + buckets, ends.begin(), std::int64_t{0});
    for (const Keyed<Word>& entry : dealt) to[ends[digit(entry)]++] = entry;
  };
  // Insertion mispredicts in buckets of a few entries, unless the next digit has ordered them.
  const bool deals_twice = count > buckets && count <= kMostInserted * buckets && top >= 2 * bits;
  deal(entries.data(), spare, top - (deals_twice ? 2 : 1) * bits);
  if (deals_twice) deal(spare, entries.data(), top - bits);

  const auto sort_buckets = [&](std::int64_t first, std::int64_t last) {
    const std::int64_t start = first == 0 ? 0 : ends[first - 1];
    if (!deals_twice) std::copy(spare + start, spare + ends[last - 1], entries.begin() + start);
    for (std::int64_t bucket = first, begin = start; bucket < last; begin = ends[bucket++]) {
      if (ends[bucket] - begin <= kMostInserted) continue;
      sort_by_digits(entries.subspan(begin, ends[bucket] - begin), spare + begin);
    }
    sort_by_insertion(entries.subspan(start, ends[last - 1] - start));  // All the small buckets.
  };
  kernels::parallel_for(buckets, ceil_div(buckets * cpu::kGrain, count), sort_buckets);
}

/// `scratch` has two entries for each value.
template <class T, class Word>
void sort_row(std::span<const T> x, bool descending, Keyed<Word>* scratch,
              std::span<std::int64_t> indices) {
  constexpr std::size_t kShareForHeap = 16;
  const auto entry_at = [=](std::size_t i) {
    const Word key = key_of(x[i]);
    return Keyed<Word>{descending ? ~key : key, static_cast<Word>(i)};
  };
  const bool selects = indices.size() * kShareForHeap <= x.size();
  const std::span<Keyed<Word>> kept(scratch, selects ? indices.size() : x.size());
  for (std::size_t i = 0; i < kept.size(); ++i) kept[i] = entry_at(i);
  if (selects) {
    std::ranges::make_heap(kept, std::less());
    Word worst = kept[0].key;
    for (std::size_t i = kept.size(); i < x.size(); ++i) {
      if (entry_at(i).key >= worst) continue;
      std::ranges::pop_heap(kept, std::less());
      kept.back() = entry_at(i);
      std::ranges::push_heap(kept, std::less());
      worst = kept[0].key;
    }
    std::ranges::sort_heap(kept, std::less());
  } else {
    sort_by_digits(kept, scratch + x.size());
  }
  for (std::size_t i = 0; i < indices.size(); ++i)
    indices[i] = static_cast<std::int64_t>(kept[i].position);
}

template <class T, class Word>
void sort_rows(const Sort& kernel, const CpuStream& stream) {
  const std::int64_t length = kernel.x.shape[1];
  const std::int64_t k = kernel.indices.shape[1];
  const auto sort_some = [&](std::int64_t begin, std::int64_t end) {
    auto* scratch = static_cast<Keyed<Word>*>(stream.scratch) + 2 * begin * length;
    for (std::int64_t row = begin; row < end; ++row) {
      sort_row(std::span<const T>(kernel.x.data<T>() + row * length, length), kernel.descending,
               scratch, std::span(kernel.indices.data<std::int64_t>() + row * k, k));
    }
  };
  // Few and long tasks, since the rows of one task share their scratch.
  constexpr std::int64_t kMostTasks = 64;
  const std::int64_t rows = kernel.x.shape[0];
  kernels::parallel_for(
      rows, std::max(cpu::items_per_task(kSortCostPerElement * length), rows / kMostTasks),
      sort_some);
}

bool fits_narrow_words(const Sort& kernel) {
  return kernel.x.dtype == DType::float32 &&
         kernel.x.shape[1] <= std::numeric_limits<std::uint32_t>::max();
}

}  // namespace

Prepared prepare(const Sort& kernel, CpuStream&) {
  const std::size_t entry =
      fits_narrow_words(kernel) ? sizeof(Keyed<std::uint32_t>) : sizeof(Keyed<std::uint64_t>);
  return {.scratch_bytes = 2 * kernel.x.numel() * entry};
}

void run(const Sort& kernel, CpuStream& stream) {
  if (kernel.indices.numel() == 0) return;
  if (fits_narrow_words(kernel)) return sort_rows<float, std::uint32_t>(kernel, stream);
  with_wide_type(kernel.x.dtype, [&]<class T>(T) { sort_rows<T, std::uint64_t>(kernel, stream); });
}

}  // namespace reprise::detail
