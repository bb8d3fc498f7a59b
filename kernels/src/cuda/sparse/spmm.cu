// CSR SpMM: a sparse matrix times a dense one, with no atomics and the same bits every time.
//
// A team of at most a warp owns a row: `lanes` across the width, each with up to four columns in
// registers, by `ways` along the row's entries. Narrow operands so keep whole warps busy, and each
// row of x is read contiguously. Widths beyond one team take several side by side.
//
// A hub would keep its team busy long after all others had finished. So the entries are also cut
// into equal segments, regardless of rows, and a first pass sums each segment that lies within one
// row. The row's own team adds those sums in place of their entries. The grids depend on shapes
// alone, and the matrix needs no analysis.
#include "cuda/gemm/epilogue.cuh"
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/group.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"
#include "cuda/tuner/routine.h"

namespace reprise::detail::cuda {
namespace {

/// The rows of x that a thread has in flight.
constexpr int kBatch = 4;
/// A segment has this many entries for each way.
constexpr int kSegmentPerWay = 64;
/// With fewer entries a way in the whole matrix, no hub is worth a second launch.
constexpr std::int64_t kSegmentFrom = 8192;

struct TeamPlace {
  std::int64_t item;    ///< The row or the segment.
  std::int64_t column;  ///< This thread's first.
  unsigned way, ways;
};

struct Teams {
  std::int64_t rows, width;
  Divider lanes, ways, tiles;
  std::int64_t segments;  ///< Whole ones, or 0 if there is no first pass.
  int segment_shift;      ///< The logarithm of their length.

  Grid grid(std::int64_t items) const {
    return threads(width == 0 ? 0 : items * tiles.divisor() * size());
  }
  __host__ __device__ int size() const {
    return static_cast<int>(lanes.divisor() * ways.divisor());
  }
  __device__ TeamPlace place(int per_lane) const {
    std::int64_t index = thread_index();
    const std::int64_t lane = lanes.peel(index);
    const auto way = static_cast<unsigned>(ways.peel(index));
    const std::int64_t column = (tiles.peel(index) * lanes.divisor() + lane) * per_lane;
    return {index, column, way, static_cast<unsigned>(ways.divisor())};
  }
};

/// Entries are counted in unsigned numbers, which leave room to step beyond the last.
struct Operands {
  const unsigned* __restrict__ offsets;
  const std::int32_t* __restrict__ columns;
  const float* __restrict__ values;
  const std::int32_t* __restrict__ order;
  const float* __restrict__ x;
};

/// Adds this thread's share of the entries [begin, end).
template <int kPerLane>
__device__ void add_entries(Pack<float, kPerLane>& sum, unsigned begin, unsigned end,
                            const Operands& in, const Teams& teams, const TeamPlace& at) {
  for (unsigned first = begin + at.way; first < end; first += kBatch * at.ways) {
    float weights[kBatch] = {};
    Pack<float, kPerLane> x[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (const unsigned entry = first + i * at.ways; entry < end) {
        weights[i] = in.values[in.order != nullptr ? in.order[entry] : entry];
        x[i] = load_pack<kPerLane>(in.x + in.columns[entry] * teams.width + at.column);
      }
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
#pragma unroll
      for (int j = 0; j < kPerLane; ++j) sum.at[j] = fmaf(weights[i], x[i].at[j], sum.at[j]);
    }
  }
}

template <int kPerLane>
__device__ void combine_ways(Pack<float, kPerLane>& sum, const Teams& teams) {
  const int lanes = static_cast<int>(teams.lanes.divisor());
#pragma unroll
  for (int j = 0; j < kPerLane; ++j) {
    sum.at[j] = combine_in_warp(sum.at[j], lanes, teams.size(), Plus{});
  }
}

/// Where the row that holds `entry` ends.
__device__ unsigned end_of_row(const unsigned* offsets, std::int64_t rows, unsigned entry) {
  std::int64_t low = 1;
  for (std::int64_t high = rows; low < high;) {
    const std::int64_t middle = (low + high) >> 1;
    if (offsets[middle] > entry) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return offsets[low];
}

template <int kPerLane>
__global__ void spmm_segments(float* segment_sums, Operands in, Teams teams) {
  const TeamPlace at = teams.place(kPerLane);
  const auto begin = static_cast<unsigned>(at.item << teams.segment_shift);
  const unsigned end = begin + (1u << teams.segment_shift);
  const bool active = at.item < teams.segments && at.column < teams.width &&
                      end <= end_of_row(in.offsets, teams.rows, begin);
  Pack<float, kPerLane> sum{};
  if (active) add_entries(sum, begin, end, in, teams, at);
  combine_ways(sum, teams);
  if (active && at.way == 0) store_pack(segment_sums + at.item * teams.width + at.column, sum);
}

template <int kPerLane>
__global__ void spmm_rows(float* __restrict__ y, const float* __restrict__ segment_sums,
                          Operands in, Teams teams, Epilogue epilogue) {
  const TeamPlace at = teams.place(kPerLane);
  const bool active = at.item < teams.rows && at.column < teams.width;
  Pack<float, kPerLane> sum{};
  if (active) {
    unsigned begin = in.offsets[at.item];
    const unsigned end = in.offsets[at.item + 1];
    const int shift = teams.segment_shift;
    const unsigned first_segment = (begin + (1u << shift) - 1) >> shift;
    const unsigned last_segment = end >> shift;
    if (teams.segments > 0 && first_segment < last_segment) {
      add_entries(sum, begin, first_segment << shift, in, teams, at);
      for (unsigned s = first_segment + at.way; s < last_segment; s += at.ways) {
        const auto part = load_pack<kPerLane>(segment_sums + s * teams.width + at.column);
#pragma unroll
        for (int j = 0; j < kPerLane; ++j) sum.at[j] += part.at[j];
      }
      begin = last_segment << shift;
    }
    add_entries(sum, begin, end, in, teams, at);
  }
  combine_ways(sum, teams);
  if (!active || at.way != 0) return;
#pragma unroll
  for (int j = 0; j < kPerLane; ++j) {
    sum.at[j] = activate(sum.at[j] + bias_at(epilogue, at.column + j), epilogue.activation);
  }
  store_pack(y + at.item * teams.width + at.column, sum);
}

Teams form_teams(const Spmm& kernel, int per_lane) {
  const std::int64_t rows = kernel.y.shape[0];
  const std::int64_t width = kernel.y.shape[1];
  const std::int64_t entries = kernel.columns.numel();
  const int lanes = lanes_for(width / per_lane);
  // About two entries a way in the mean row: more ways would idle, and fewer prolong the long rows.
  const int ways = lanes_for(ceil_div(entries, 2 * std::max<std::int64_t>(rows, 1)), kWarp / lanes);
  const int segment = ways * kSegmentPerWay;
  return {.rows = rows,
          .width = width,
          .lanes = Divider(lanes),
          .ways = Divider(ways),
          .tiles = Divider(ceil_div(width / per_lane, lanes)),
          .segments = entries / ways >= kSegmentFrom ? entries / segment : 0,
          .segment_shift = std::countr_zero(static_cast<unsigned>(segment))};
}

template <int kPerLane>
Routine<Spmm> make_routine(const Spmm& shaped_like) {
  const Teams teams = form_teams(shaped_like, kPerLane);
  const auto multiply = [teams](const Spmm& kernel, CudaStream& stream) {
    const Operands in{kernel.offsets.data<unsigned>(), kernel.columns.data<std::int32_t>(),
                      kernel.values.data(), data_or_null<std::int32_t>(kernel.order),
                      kernel.x.data()};
    auto* segment_sums = static_cast<float*>(stream.scratch);
    enqueue(spmm_segments<kPerLane>, teams.grid(teams.segments), stream, segment_sums, in, teams);
    enqueue(spmm_rows<kPerLane>, teams.grid(teams.rows), stream, kernel.y.data(), segment_sums, in,
            teams, {data_or_null(kernel.bias), kernel.activation});
  };
  return {teams.segments * teams.width * sizeof(float), multiply};
}

}  // namespace

MaybeRoutine<Spmm> make_csr_spmm(const Spmm& kernel, const CudaStream& /*stream*/) {
  const bool in_quads = kernel.y.shape[1] % kQuad == 0 && is_aligned(kernel.y.address) &&
                        is_aligned(kernel.x.address);
  return in_quads ? make_routine<kQuad>(kernel) : make_routine<1>(kernel);
}

}  // namespace reprise::detail::cuda
