// How the blocks of attention's kernels find their work, and what they know about each score.
//
// A block owns a tile of one sequence's queries or keys, one head, and a tile's width of that
// head's columns. The grid must not depend on the offsets, so sequence b is given the tiles from
// offsets[b] / kTile + b on, which are always enough, and a block bisects that for its own.
#pragma once

#include <cstdint>

#include "cuda/attention/patch.cuh"
#include "cuda/dropper.cuh"
#include "reprise/kernels/detail/attention.h"

namespace reprise::detail::cuda::attention {

static_assert(kTile == kDrawnQueries, "A tile's decisions on dropout are kept by their blocks.");

/// A run of positions.
struct Run {
  std::int64_t first = 0, count = 0;

  /// The length of the tile that starts this far into the run.
  __device__ int tile_at(std::int64_t start) const {
    return static_cast<int>(min(count - start, std::int64_t{kTile}));
  }
};

/// The rows of the queries or of the keys, cut into sequences.
struct Side {
  /// Null, or [sequences + 2] and checked. The rows beyond the user's last offset are one more
  /// sequence, which meets no rows of the other side, so that its results are 0.
  const std::int64_t* offsets;
  std::int64_t rows, sequences;

  __host__ __device__ std::int64_t length() const { return sequences > 0 ? rows / sequences : 0; }
  __host__ __device__ std::int64_t tiles_each() const { return (length() + kTile - 1) / kTile; }
  std::int64_t tiles() const {
    return offsets != nullptr ? rows / kTile + sequences + 1 : sequences * tiles_each();
  }

  __device__ std::int64_t first_tile_of(std::int64_t sequence) const {
    return offsets != nullptr ? offsets[sequence] / kTile + sequence : sequence * tiles_each();
  }

  __device__ std::int64_t sequence_of(std::int64_t tile) const {
    if (offsets == nullptr) return tile / tiles_each();
    std::int64_t low = 0;
    for (std::int64_t high = sequences; low < high;) {
      const std::int64_t middle = (low + high + 1) / 2;
      if (first_tile_of(middle) <= tile) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

  __device__ Run rows_of(std::int64_t sequence) const {
    if (offsets == nullptr) return {sequence * length(), length()};
    return {offsets[sequence], offsets[sequence + 1] - offsets[sequence]};
  }
};

/// A matrix with dense rows.
struct Operand {
  Operand(const View& x) : data(static_cast<float*>(x.address)), stride(x.strides[0]) {}

  float* data;
  std::int64_t stride;
};

/// AttentionOperands as a kernel's argument.
struct Problem {
  Problem(const AttentionOperands& in, const std::int64_t* offsets)
      : q(in.q),
        k(in.k),
        v(in.v),
        queries{offsets, in.q.shape[0], in.sequences},
        keys{offsets != nullptr ? offsets + in.sequences + 2 : nullptr, in.k.shape[0],
             in.sequences},
        key_padding(in.key_padding.data<bool>()),
        bias(in.bias.data()),
        bias_step(in.bias.strides),
        heads(static_cast<unsigned>(in.heads)),
        strips(static_cast<unsigned>(ceil_div(in.head_size(), kTile))),
        size(static_cast<int>(in.head_size())),
        scale(in.scale),
        causal(in.causal),
        quiet(in.quiet),
        dropper(in.dropout) {}

  Grid grid(const Side& owned) const { return {owned.tiles() * heads * strips, kThreads}; }

  Operand q, k, v;
  Side queries, keys;
  const bool* key_padding;
  const float* bias;
  Strides bias_step;
  unsigned heads, strips;
  int size;
  float scale;
  bool causal, quiet;
  Dropper dropper;
};

/// Which weights of a tile dropout keeps, in shared memory.
struct Kept {
  __device__ bool operator()(int query, int key) const {
    return (bits[key][query / 8] >> (query % 8) & 1) != 0;
  }

  std::uint8_t bits[kTile][kTile / 8];
};

/// This block's work. Queries and keys count from the start of their sequence.
template <bool kOwnsKeys>
struct Task {
  __device__ explicit Task(const Problem& problem) : p(problem) {
    const Side& side = kOwnsKeys ? p.keys : p.queries;
    const std::int64_t tile = blockIdx.x / p.strips / p.heads;
    head = blockIdx.x / p.strips % p.heads;
    first_column = static_cast<int>(blockIdx.x % p.strips) * kTile;
    columns = min(kTile, p.size - first_column);
    sequence = side.sequence_of(tile);
    queries = p.queries.rows_of(sequence);
    keys = p.keys.rows_of(sequence);
    if (sequence == side.sequences) (kOwnsKeys ? queries : keys).count = 0;
    start = (tile - side.first_tile_of(sequence)) * kTile;
    rows = owned().tile_at(start);
  }

  __device__ const Run& owned() const { return kOwnsKeys ? keys : queries; }

  __device__ float* address(const Operand& x, std::int64_t row) const {
    return x.data + row * x.stride + head * p.size;
  }

  __device__ Rows query_rows(const Operand& x, std::int64_t first) const {
    return {address(x, queries.first + first), x.stride, queries.tile_at(first)};
  }

  __device__ Rows key_rows(const Operand& x, std::int64_t first) const {
    const std::int64_t row = keys.first + first;
    return {address(x, row), x.stride, keys.tile_at(first),
            p.key_padding != nullptr ? p.key_padding + row : nullptr};
  }

  /// The place of a query in [heads, rows of q].
  __device__ std::int64_t per_query(std::int64_t query) const {
    return head * p.queries.rows + queries.first + query;
  }

  /// Scaled and masked. It is minus infinity beyond the sequence too.
  __device__ float score(float product, std::int64_t query, std::int64_t key) const {
    if (query >= queries.count || key >= keys.count || (p.causal && key > query) ||
        (p.key_padding != nullptr && p.key_padding[keys.first + key])) {
      return -math::kInfinity;
    }
    if (p.bias == nullptr) return product * p.scale;
    const Strides& step = p.bias_step;
    return fmaf(product, p.scale,
                p.bias[sequence * step[0] + head * step[1] + query * step[2] + key * step[3]]);
  }

  /// Decides on a tile. A barrier must follow.
  __device__ void draw(Kept& kept, std::int64_t first_query, std::int64_t first_key) const {
    if (p.dropper.draw == nullptr) return;
    const std::uint64_t first = weight_block(sequence * p.heads + head, first_query, first_key);
    for (unsigned i = threadIdx.x; i < kTile * kTile / 8; i += kThreads) {
      const bool is_used = static_cast<int>(i / 8) < keys.tile_at(first_key) &&
                           static_cast<int>(i % 8 * 8) < queries.tile_at(first_query);
      kept.bits[i / 8][i % 8] = is_used ? p.dropper.kept_of_block(first + i) : 0;
    }
  }

  __device__ bool keeps(const Kept& kept, int query, int key) const {
    return p.dropper.draw == nullptr || kept(query, key);
  }

  /// Writes the block's part of a result, with a factor for each of this lane's rows.
  __device__ void store(const Operand& result, const Patch& sums, float upper, float lower) const {
    Patch::for_each(columns, [&](int i, int j) {
      if (Patch::row(i) >= rows || Patch::column(j) >= columns) return;
      address(result, owned().first + start + Patch::row(i))[first_column + Patch::column(j)] =
          sums.at[i][j] * (i == 0 ? upper : lower);
    });
  }

  const Problem& p;
  std::int64_t sequence = 0, head = 0;
  Run queries, keys;
  std::int64_t start = 0;  ///< Of the owned tile.
  int rows = 0;            ///< In it. A spare block has none, or fewer.
  int first_column = 0, columns = 0;
};

/// The front of a launch's scratch, which holds the checked offsets.
std::size_t offset_bytes(const AttentionOperands& in);
/// Queues the check of the offsets, if there are any.
Problem pose(const AttentionOperands& in, const CudaStream& stream);

/// Chooses the arithmetic, for `uses_tf32`.
Prepared choose_arithmetic(const AttentionOperands& in, std::size_t scratch_bytes,
                           const CudaStream& stream);
inline bool uses_tf32(const CudaStream& stream) { return stream.state != nullptr; }

}  // namespace reprise::detail::cuda::attention
