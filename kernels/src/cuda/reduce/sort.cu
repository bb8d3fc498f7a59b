// A stable sort of rows: a bitonic network in shared memory, then merges by rank.
//
// A block sorts kTile elements: one run of a long row, or several short rows side by side. Ties go
// by position, so no two elements are equal, and in a merge each finds its own place with a binary
// search in the other run. Only the first k of a run are kept, so top-k does little beyond the
// first pass.
#include "reprise/kernels/detail/sort.h"

#include <utility>

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

constexpr int kTile = 1024;

template <class T>
struct alignas(16) Entry {
  T value;
  std::int64_t position;
};

/// Whether value `a` at position `i` sorts before value `b` at position `j`.
template <class T>
__device__ bool precedes(T a, std::int64_t i, T b, std::int64_t j, bool descending) {
  // NOLINTBEGIN(misc-redundant-expression): the tests for NaN.
  const bool less = a < b || (b != b && a == a);
  const bool greater = a > b || (a != a && b == b);
  // NOLINTEND(misc-redundant-expression)
  return less == greater ? i < j : less != descending;
}

/// Rows cut into sorted runs, stored as [rows, count, kept].
struct Runs {
  Runs(const Sort& kernel, std::int64_t run_span)
      : rows(kernel.x.shape[0]),
        length(kernel.x.shape[1]),
        k(kernel.indices.shape[1]),
        span(run_span),
        count(ceil_div(length, span)),
        kept(std::min(k, span)) {}

  __host__ __device__ std::int64_t slots() const { return rows * count.divisor() * kept.divisor(); }
  __host__ __device__ bool is_final() const { return count.divisor() == 1; }
  /// The entries in a run: fewer in a row's last one, and none beyond it.
  __device__ std::int64_t size(std::int64_t run) const {
    return max(min(length - run * span, kept.divisor()), std::int64_t{0});
  }
  __device__ std::int64_t start(std::int64_t row, std::int64_t run) const {
    return (row * count.divisor() + run) * kept.divisor();
  }

  std::int64_t rows, length, k;
  std::int64_t span;  ///< The positions that a run covers; a power of two.
  Divider count, kept;
};

/// Where a pass puts its runs: in scratch, or if each is a whole row, in the result.
template <class T>
struct Destination {
  Runs runs;
  Entry<T>* entries;
  std::int64_t* indices;

  __device__ void put(std::int64_t row, std::int64_t run, std::int64_t rank, Entry<T> entry) const {
    if (rank >= runs.size(run)) return;
    if (runs.is_final()) {
      indices[row * runs.k + rank] = entry.position;
    } else {
      entries[runs.start(row, run) + rank] = entry;
    }
  }
};

template <class T>
__global__ void sort_runs(const T* x, Destination<T> to, Divider span, bool descending) {
  constexpr int kPadding = -1;  // The place of a slot beyond its row, which sorts last.
  __shared__ T values[kTile];
  __shared__ int places[kTile];

  const Runs& runs = to.runs;
  const int run_span = static_cast<int>(runs.span);
  const int thread = static_cast<int>(threadIdx.x);
  const auto for_each_slot = [&](auto visit) {
    for (int slot = thread; slot < kTile; slot += kBlockThreads) {
      std::int64_t row = std::int64_t{blockIdx.x} * kTile + slot;
      const int place = static_cast<int>(span.peel(row));
      const std::int64_t run = runs.count.peel(row);
      visit(slot, row, run, place);
    }
  };

  for_each_slot([&](int slot, std::int64_t row, std::int64_t run, int place) {
    const std::int64_t position = run * run_span + place;
    const bool present = row < runs.rows && position < runs.length;
    values[slot] = present ? x[row * runs.length + position] : 0;
    places[slot] = present ? place : kPadding;
  });
  __syncthreads();

  for (int size = 2; size <= run_span; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      for (int pair = thread; pair < kTile / 2; pair += kBlockThreads) {
        // Each stage opens by comparing mirror images, so that every comparison points one way.
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ (distance == size / 2 ? size - 1 : distance);
        const T a = values[low];
        const T b = values[high];
        const int i = places[low];
        const int j = places[high];
        if (j != kPadding && (i == kPadding || precedes(b, j, a, i, descending))) {
          values[low] = b;
          values[high] = a;
          places[low] = j;
          places[high] = i;
        }
      }
      __syncthreads();
    }
  }

  for_each_slot([&](int slot, std::int64_t row, std::int64_t run, int rank) {
    if (row < runs.rows) to.put(row, run, rank, {values[slot], run * run_span + places[slot]});
  });
}

template <class T>
__global__ void merge_runs(const Entry<T>* entries, Runs from, Destination<T> to, bool descending) {
  std::int64_t row = thread_index();
  const std::int64_t rank = from.kept.peel(row);
  const std::int64_t run = from.count.peel(row);
  if (row >= from.rows || rank >= from.size(run)) return;

  const Entry<T> entry = entries[from.start(row, run) + rank];
  const std::int64_t other = from.start(row, run ^ 1);
  std::int64_t low = 0;
  std::int64_t high = from.size(run ^ 1);
  while (low < high) {
    const std::int64_t middle = (low + high) >> 1;
    const Entry<T> probe = entries[other + middle];
    if (precedes(probe.value, probe.position, entry.value, entry.position, descending)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  to.put(row, run >> 1, rank + low, entry);
}

Runs first_runs(const Sort& kernel) { return {kernel, lanes_for(kernel.x.shape[1], kTile)}; }

/// The entries in each of the two buffers between which the merges alternate.
std::int64_t buffer_entries(const Sort& kernel) {
  std::int64_t most = 0;
  for (Runs runs = first_runs(kernel); !runs.is_final(); runs = {kernel, 2 * runs.span}) {
    most = std::max(most, runs.slots());
  }
  return most;
}

template <class T>
void sort(const Sort& kernel, const CudaStream& stream) {
  auto* filled = static_cast<Entry<T>*>(stream.scratch);
  auto* spare = filled + buffer_entries(kernel);
  auto* indices = kernel.indices.data<std::int64_t>();

  Runs runs = first_runs(kernel);
  enqueue(sort_runs<T>, {.blocks = ceil_div(runs.rows * runs.count.divisor() * runs.span, kTile)},
          stream, kernel.x.data<T>(), {runs, filled, indices}, Divider(runs.span),
          kernel.descending);
  while (!runs.is_final()) {
    const Runs merged(kernel, 2 * runs.span);
    enqueue(merge_runs<T>, threads(runs.slots()), stream, filled, runs, {merged, spare, indices},
            kernel.descending);
    std::swap(filled, spare);
    runs = merged;
  }
}

}  // namespace
}  // namespace cuda

Prepared prepare(const Sort& kernel, CudaStream& /*stream*/) {
  return {.scratch_bytes = 2 * cuda::buffer_entries(kernel) * sizeof(cuda::Entry<std::int64_t>)};
}

void run(const Sort& kernel, CudaStream& stream) {
  if (kernel.indices.numel() == 0) return;
  with_wide_type(kernel.x.dtype, [&]<class T>(T) { cuda::sort<T>(kernel, stream); });
}

}  // namespace reprise::detail
