// Gather and scatter on the CPU.
//
// Gather splits its results among tasks. So does scatter: a task owns a range of positions and
// reads the whole index for those that are its own, so there are no atomics and each result is
// combined in the order of the index at any thread count.
#include "reprise/kernels/detail/indexing.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "cpu/runtime/support.h"
#include "reprise/kernels/detail/functions.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {
namespace {

/// Whether one index serves a whole row.
bool indexes_rows(const In& index) { return index.strides[2] == 0 || index.shape[2] == 1; }

/// A short row is not worth a call of memmove.
template <class T>
void copy_row(T* to, const T* from, std::int64_t count) {
  constexpr std::int64_t kChunk = 16 / sizeof(T);
  constexpr std::int64_t kMostChunks = 8;
  if (count < kChunk || count > kMostChunks * kChunk)
    return static_cast<void>(std::copy_n(from, count, to));
  for (std::int64_t i = 0; i < count; i += kChunk) {
    const std::int64_t at = std::min(i, count - kChunk);
    std::memcpy(to + at, from + at, kChunk * sizeof(T));
  }
}

/// The start of a row, from which the processor fetches ahead by itself.
void prefetch_row(const void* row, std::int64_t bytes) {
  constexpr std::int64_t kLine = 64, kMostBytes = 8 * kLine;
  for (std::int64_t at = 0; at < std::min(bytes, kMostBytes); at += kLine) {
    __builtin_prefetch(static_cast<const char*>(row) + at);
  }
}

template <class T, class Index>
void gather_along_last_axis(const Gather& kernel, const CpuStream& stream) {
  const std::int64_t length = kernel.x.shape[1];
  const std::int64_t count = kernel.y.shape[1];
  const std::int64_t step = kernel.index.strides[1];
  kernels::parallel_for(
      kernel.y.numel(), cpu::kGrain, [=, &kernel, &stream](std::int64_t begin, std::int64_t end) {
        for (std::int64_t outer = begin / count; outer * count < end; ++outer) {
          const Index* index = kernel.index.data<Index>() + outer * kernel.index.strides[0];
          const T* x = kernel.x.data<T>() + outer * length;
          T* y = kernel.y.data<T>() + outer * count;
          const std::int64_t last = std::min(count, end - outer * count);
          for (std::int64_t m = std::max<std::int64_t>(begin - outer * count, 0); m < last; ++m) {
            cpu::check_index(index[m * step], length, stream);
            y[m] = x[index[m * step]];
          }
        }
      });
}

template <class T, class Index>
void gather(const Gather& kernel, const CpuStream& stream) {
  if (kernel.y.shape[2] == 1) return gather_along_last_axis<T, Index>(kernel, stream);
  const std::int64_t length = kernel.x.shape[1];
  const std::int64_t count = kernel.y.shape[1];
  const std::int64_t inner = kernel.y.shape[2];
  const Strides& strides = kernel.index.strides;
  const std::int64_t run = indexes_rows(kernel.index) ? inner : 1;
  constexpr std::int64_t kRowsAhead = 8, kCachedBytes = 8 << 20;
  const bool prefetches = run > 1 && kernel.x.bytes() > kCachedBytes;
  const auto gather_rows = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin, outer = begin / count, m = begin % count; row < end; ++row) {
      const Index* index = kernel.index.data<Index>() + outer * strides[0] + m * strides[1];
      const T* x = kernel.x.data<T>() + outer * length * inner;
      T* y = kernel.y.data<T>() + row * inner;
      if (prefetches && m + kRowsAhead < count) {
        const auto ahead = std::clamp<std::int64_t>(index[kRowsAhead * strides[1]], 0, length - 1);
        prefetch_row(x + ahead * inner, inner * std::int64_t{sizeof(T)});
      }
      for (std::int64_t i = 0; i < inner; i += run) {
        const std::int64_t n = index[i * strides[2]];
        cpu::check_index(n, length, stream);
        if (run == 1) {
          y[i] = x[n * inner + i];
        } else {
          copy_row(y, x + n * inner, run);
        }
      }
      if (++m == count) m = 0, ++outer;
    }
  };
  kernels::parallel_for(kernel.y.shape[0] * count, cpu::items_per_task(inner), gather_rows);
}

template <class T, class Index, class Function>
void scatter(const Scatter& kernel, const CpuStream& stream, T identity) {
  constexpr std::int64_t kWideRow = 8;  // Below it, reading the index is most of the work.
  const std::int64_t outers = kernel.x.shape[0];
  const std::int64_t count = kernel.x.shape[1];
  const std::int64_t inner = kernel.x.shape[2];
  const std::int64_t length = kernel.y.shape[1];
  const Strides& strides = kernel.index.strides;
  const std::int64_t run = indexes_rows(kernel.index) ? inner : 1;
  const std::int64_t elements = (count + length) * inner;
  const bool divides = run >= kWideRow && elements >= 4 * cpu::kGrain && outers < num_threads();
  const std::int64_t parts = divides ? num_threads() : 1;

  const auto scatter_part = [&](std::int64_t outer, std::int64_t first, std::int64_t last) {
    T* y = kernel.y.data<T>() + outer * length * inner;
    std::fill(y + first * inner, y + last * inner, identity);
    if (inner == 1) {
      const Index* index = kernel.index.data<Index>() + outer * strides[0];
      const T* x = kernel.x.data<T>() + outer * count;
      for (std::int64_t m = 0, step = strides[1], limit = length; m < count; ++m) {
        const std::int64_t n = index[m * step];
        cpu::check_index(n, limit, stream);
        y[n] = Function::apply(y[n], x[m]);
      }
      return;
    }
    for (std::int64_t m = 0; m < count; ++m) {
      const Index* index = kernel.index.data<Index>() + outer * strides[0] + m * strides[1];
      const T* x = kernel.x.data<T>() + (outer * count + m) * inner;
      for (std::int64_t i = 0; i < inner; i += run) {
        const std::int64_t n = index[i * strides[2]];
        cpu::check_index(n, length, stream);
        if (n < first || n >= last) continue;
        T* target = y + n * inner;
        for (std::int64_t j = i; j < i + run; ++j) target[j] = Function::apply(target[j], x[j]);
      }
    }
  };
  kernels::parallel_for(
      outers * parts, cpu::items_per_task(elements), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t item = begin; item < end; ++item) {
          const std::int64_t part = item % parts;
          scatter_part(item / parts, length * part / parts, length * (part + 1) / parts);
        }
      });
}

template <class T, class Index>
void scatter(const Scatter& kernel, const CpuStream& stream) {
  using Limits = std::numeric_limits<T>;
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::lowest();
  switch (kernel.combine) {
    case Combine::sum: return scatter<T, Index, fn::Add<T>>(kernel, stream, 0);
    case Combine::min: return scatter<T, Index, fn::Minimum<T>>(kernel, stream, kHighest);
    case Combine::max: return scatter<T, Index, fn::Maximum<T>>(kernel, stream, kLowest);
  }
}

}  // namespace

void run(const Gather& kernel, CpuStream& stream) {
  with_index_type(kernel.index.dtype, [&]<class Index>(Index) {
    with_element_type(kernel.x.dtype, [&]<class T>(T) { gather<T, Index>(kernel, stream); });
  });
}

void run(const Put& kernel, CpuStream& stream) {
  const std::int64_t length = kernel.y.shape[1];
  const std::int64_t count = kernel.x.shape[1];
  const auto bytes = static_cast<std::int64_t>(kernel.x.shape[2] * size_of(kernel.x.dtype));
  const bool* kept = kernel.kept.data<bool>();
  with_index_type(kernel.index.dtype, [&]<class Index>(Index) {
    const auto put_rows = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t n = kernel.index.data<Index>()[row % count];
        cpu::check_index(n, length, stream);
        if (kept != nullptr && !kept[row % count]) continue;
        copy_row(kernel.y.data<std::uint8_t>() + (row / count * length + n) * bytes,
                 kernel.x.data<std::uint8_t>() + row * bytes, bytes);
      }
    };
    kernels::parallel_for(kernel.x.shape[0] * count, cpu::items_per_task(kernel.x.shape[2]),
                          put_rows);
  });
}

void run(const Scatter& kernel, CpuStream& stream) {
  with_index_type(kernel.index.dtype, [&]<class Index>(Index) {
    with_wide_type(kernel.x.dtype, [&]<class T>(T) { scatter<T, Index>(kernel, stream); });
  });
}

}  // namespace reprise::detail
