// The gradient of an embedding on a GPU, as a segmented sum over sorted ids.
//
// A warp owns 128 columns of a row of the table, and a lane four of them. It finds that row's ids
// by bisection and adds their terms in order, so there are no atomics and the result always
// repeats. A frequent id would keep its warps busy long after all others. So the sorted ids are
// also cut into pieces, and an id that fills one is left to whole blocks, which come first.
//
// With only the rows that were looked up, a row of the result stands for a place among the ids.
#include "reprise/kernels/detail/embedding.h"

#include <limits>

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/group.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail {
namespace cuda {
namespace {

constexpr int kStrip = kWarp * kQuad;
constexpr int kTermsInFlight = 8;
constexpr int kPiece = 64;
/// The threads of a frequent id's block that lie across its columns. The others share the terms.
constexpr int kLanesAcross = 8;

struct Terms {
  const float* __restrict__ dy;
  const std::int64_t* __restrict__ ids;
  const std::int64_t* __restrict__ places;
  std::int64_t count, padding, width;

  /// A bad id may be the largest number.
  __device__ std::int64_t end_of(std::int64_t id) const {
    return id == std::numeric_limits<std::int64_t>::max() ? count : count_below(ids, count, id + 1);
  }

  /// Four columns of every `step`th term of [first, end).
  template <bool kAligned>
  __device__ Quad<> sum(std::int64_t first, std::int64_t end, int step, std::int64_t column) const {
    Quad<> total{};
    for (std::int64_t done = first; done < end; done += std::int64_t{kTermsInFlight} * step) {
      Quad<> loaded[kTermsInFlight];
#pragma unroll
      for (int i = 0; i < kTermsInFlight; ++i) {
        const std::int64_t term = min(done + std::int64_t{i} * step, end - 1);
        const float* from = dy + (places != nullptr ? places[term] : term) * width + column;
        loaded[i] = kAligned ? load_pack<kQuad>(from) : load_up_to<kQuad>(from, width - column);
      }
#pragma unroll
      for (int i = 0; i < kTermsInFlight * kQuad; ++i) {
        if (done + std::int64_t{i / kQuad} * step < end)
          total.at[i % kQuad] += loaded[i / kQuad].at[i % kQuad];
      }
    }
    return total;
  }
};

struct Table {
  float* dweight;
  std::int64_t rows;
  Divider strips, narrow_strips;
  std::int64_t piece_blocks;
  bool is_looked_up;
};

/// A block for each piece and narrow strip. It works if the piece is the first that its id fills.
template <bool kAligned>
__device__ void sum_frequent_id(const Table& table, const Terms& terms) {
  std::int64_t piece = blockIdx.x;
  const std::int64_t column =
      (table.narrow_strips.peel(piece) * kLanesAcross + threadIdx.x % kLanesAcross) * kQuad;
  const std::int64_t* ids = terms.ids + piece * kPiece;
  const std::int64_t id = ids[0];
  if (ids[kPiece - 1] != id || (piece > 0 && ids[-kPiece] == id) || id == terms.padding) return;
  const std::int64_t first = count_below(terms.ids, terms.count, id);
  const std::int64_t row = table.is_looked_up ? first : id;
  if (row < 0 || row >= table.rows) return;
  const std::int64_t end = column < terms.width ? terms.end_of(id) : 0;
  Quad<> total = terms.sum<kAligned>(first + threadIdx.x / kLanesAcross, end,
                                     kBlockThreads / kLanesAcross, column);
#pragma unroll
  for (float& part : total.at) part = combine_in_group(part, kLanesAcross, kBlockThreads, Plus{});
  if (threadIdx.x >= kLanesAcross || column >= terms.width) return;
  store_up_to(table.dweight + row * terms.width + column, terms.width - column, total);
}

template <bool kAligned>
__global__ void embedding_gradient(Table table, Terms terms) {
  if (std::int64_t{blockIdx.x} < table.piece_blocks) return sum_frequent_id<kAligned>(table, terms);
  std::int64_t row = (thread_index() - table.piece_blocks * kBlockThreads) / kWarp;
  const std::int64_t column =
      table.strips.peel(row) * kStrip + std::int64_t{threadIdx.x % kWarp} * kQuad;
  if (row >= table.rows || column >= terms.width) return;
  const std::int64_t id = table.is_looked_up ? terms.ids[row] : row;
  const std::int64_t first = count_below(terms.ids, terms.count, id);
  const bool is_used = id != terms.padding && first < terms.count && terms.ids[first] == id &&
                       (!table.is_looked_up || first == row);
  const std::int64_t end = is_used ? terms.end_of(id) : first;
  if (end / kPiece > (first + kPiece - 1) / kPiece) return;
  store_up_to(table.dweight + row * terms.width + column, terms.width - column,
              terms.sum<kAligned>(first, end, 1, column));
}

void sum_by_id(const EmbeddingGradient& kernel, bool is_looked_up, const CudaStream& stream) {
  const std::int64_t rows = kernel.dweight.shape[0], width = kernel.dweight.shape[1];
  const std::int64_t strips = ceil_div(width, kStrip);
  const std::int64_t narrow_strips = ceil_div(width, std::int64_t{kLanesAcross} * kQuad);
  const Table table{kernel.dweight.data(),
                    rows,
                    Divider(strips),
                    Divider(narrow_strips),
                    kernel.ids.numel() / kPiece * narrow_strips,
                    is_looked_up};
  const bool aligned = width % kQuad == 0 && is_aligned(kernel.dy.address);
  enqueue(aligned ? embedding_gradient<true> : embedding_gradient<false>,
          {table.piece_blocks + threads(rows * strips * kWarp).blocks}, stream, table,
          {kernel.dy.data(), kernel.ids.data<std::int64_t>(), kernel.places.data<std::int64_t>(),
           kernel.ids.numel(), kernel.padding, width});
}

}  // namespace
}  // namespace cuda

void run(const EmbeddingGradient& kernel, CudaStream& stream) {
  cuda::sum_by_id(kernel, /*is_looked_up=*/false, stream);
}
void run(const LookedUpGradient& kernel, CudaStream& stream) {
  cuda::sum_by_id(kernel.sums, /*is_looked_up=*/true, stream);
}

}  // namespace reprise::detail
