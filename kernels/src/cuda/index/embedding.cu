// The gradient of an embedding on a GPU, as a segmented sum over sorted ids.
//
// A warp owns 128 columns of a row of the table, and a lane four of them. It finds that row's ids
// by bisection and adds their terms in order, so there are no atomics and the result always
// repeats. A frequent id would keep its warps busy long after all others. So the sorted ids are
// also cut into pieces, and an id that fills one is left to whole blocks, which come first.
#include "reprise/kernels/detail/embedding.h"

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

  /// Four columns of every `step`th term of [first, end).
  template <bool kAligned>
  __device__ Quad<> sum(std::int64_t first, std::int64_t end, int step, std::int64_t column) const {
    Quad<> total{};
    for (std::int64_t done = first; done < end; done += std::int64_t{kTermsInFlight} * step) {
      Quad<> loaded[kTermsInFlight];
#pragma unroll
      for (int i = 0; i < kTermsInFlight; ++i) {
        const float* from =
            dy + places[min(done + std::int64_t{i} * step, end - 1)] * width + column;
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
};

/// A block for each piece and narrow strip. It works if the piece is the first that its id fills.
template <bool kAligned>
__device__ void sum_frequent_id(const Table& table, const Terms& terms) {
  std::int64_t piece = blockIdx.x;
  const std::int64_t column =
      (table.narrow_strips.peel(piece) * kLanesAcross + threadIdx.x % kLanesAcross) * kQuad;
  const std::int64_t* ids = terms.ids + piece * kPiece;
  const std::int64_t row = ids[0];
  if (ids[kPiece - 1] != row || (piece > 0 && ids[-kPiece] == row) || row < 0 ||
      row >= table.rows || row == terms.padding) {
    return;
  }
  const std::int64_t first = count_below(terms.ids, terms.count, row) + threadIdx.x / kLanesAcross;
  const std::int64_t end = column < terms.width ? count_below(terms.ids, terms.count, row + 1) : 0;
  Quad<> total = terms.sum<kAligned>(first, end, kBlockThreads / kLanesAcross, column);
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
  const std::int64_t first = count_below(terms.ids, terms.count, row);
  const bool is_used = row != terms.padding && first < terms.count && terms.ids[first] == row;
  const std::int64_t end = is_used ? count_below(terms.ids, terms.count, row + 1) : first;
  if (end / kPiece > (first + kPiece - 1) / kPiece) return;
  store_up_to(table.dweight + row * terms.width + column, terms.width - column,
              terms.sum<kAligned>(first, end, 1, column));
}

}  // namespace
}  // namespace cuda

void run(const EmbeddingGradient& kernel, CudaStream& stream) {
  const std::int64_t rows = kernel.dweight.shape[0], width = kernel.dweight.shape[1];
  const std::int64_t strips = ceil_div(width, cuda::kStrip);
  const std::int64_t narrow_strips =
      ceil_div(width, std::int64_t{cuda::kLanesAcross} * cuda::kQuad);
  const cuda::Table table{kernel.dweight.data(), rows, cuda::Divider(strips),
                          cuda::Divider(narrow_strips),
                          kernel.ids.numel() / cuda::kPiece * narrow_strips};
  const bool aligned = width % cuda::kQuad == 0 && cuda::is_aligned(kernel.dy.address);
  cuda::enqueue(aligned ? cuda::embedding_gradient<true> : cuda::embedding_gradient<false>,
                {table.piece_blocks + cuda::threads(rows * strips * cuda::kWarp).blocks}, stream,
                table,
                {kernel.dy.data(), kernel.ids.data<std::int64_t>(),
                 kernel.places.data<std::int64_t>(), kernel.ids.numel(), kernel.padding, width});
}

}  // namespace reprise::detail
