// How the blocks of attention's kernels find their work, and what they know about each score.
//
// A block owns a tile of one sequence's queries or keys, one head, and one slice of that
// head's columns. The grid must not depend on the offsets, so sequence b is given the tiles from
// offsets[b] / kTile + b on, which are always enough, and a block bisects that for its own.
#pragma once

#include <cstdint>

#include "cuda/attention/patch.cuh"
#include "cuda/elementwise/dropper.cuh"
#include "reprise/kernels/detail/attention.h"

namespace reprise::detail::cuda::attention {

static_assert(kTile == kDrawnQueries, "A tile's decisions on dropout are kept by their blocks.");

/// A run of positions.
struct Run {
  std::int64_t first = 0, count = 0;

  /// The length of the tile that starts this far into the run.
  __device__ int tile_at(std::int64_t start, int most = kTile) const {
    return static_cast<int>(min(count - start, std::int64_t{most}));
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
  Operand(const View& x) : data(x), stride(x.strides[0]) {}

  FloatArray data;
  std::int64_t stride;
};

/// AttentionOperands as a kernel's argument.
struct Problem {
  explicit Problem(const AttentionOperands& in)
      : q(in.q),
        k(in.k),
        v(in.v),
        queries{in.query_offsets.data<std::int64_t>(), in.q.shape[0], in.sequences},
        keys{in.key_offsets.data<std::int64_t>(), in.k.shape[0], in.sequences},
        key_padding(in.key_padding.data<bool>()),
        bias(in.bias.data()),
        bias_step(in.bias.strides),
        heads(static_cast<unsigned>(in.heads)),
        strips(static_cast<unsigned>(ceil_div(in.head_size(), kWideSlice))),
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

/// Where a block's tile meets one of the other side. Queries and keys count from its corner.
struct Meeting {
  /// Scales and masks a patch of products. Beyond the sequence a score is minus infinity too.
  template <bool kOwnsKeys, int kWidth>
  __device__ void score(Patch<kWidth>& patch) const {
    const int owned = kOwnsKeys ? keys : queries;
    const int others = kOwnsKeys ? queries : keys;
    // The columns that each of this lane's rows sees.
    int begin[2];
    int end[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = Lane::row(i);
      const bool exists =
          row < owned && (!kOwnsKeys || key_padding == nullptr || !key_padding[row]);
      begin[i] = kOwnsKeys ? row - diagonal : 0;
      end[i] = !exists ? 0 : kOwnsKeys ? others : min(others, row + diagonal + 1);
    }
    const auto sees = [&](int i, int j) {
      return Lane::column(j) >= begin[i] && Lane::column(j) < end[i];
    };
    if (bias == nullptr) {
      patch.for_each(others, [&](int i, int j) {
        patch.at[i][j] = sees(i, j) ? patch.at[i][j] * p.scale : -math::kInfinity;
      });
    } else {
      const std::int64_t down = p.bias_step[kOwnsKeys ? 3 : 2];
      const std::int64_t across = p.bias_step[kOwnsKeys ? 2 : 3];
      // Stepped along, since a table of offsets would take more registers than there are.
      const float* at = bias + Lane::row(0) * down + Lane::column(0) * across;
      patch.for_each(others, [&](int i, int j) {
        const float term = sees(i, j) ? at[i * kPatchRows / 2 * down] : -math::kInfinity;
        patch.at[i][j] = term == -math::kInfinity ? term : fmaf(patch.at[i][j], p.scale, term);
        if (i == 1) at += (j % 2 == 0 ? 1 : kGroup - 1) * across;
      });
    }
    if (kOwnsKeys || key_padding == nullptr) return;
    patch.for_each(others, [&](int i, int j) {
      if (Lane::column(j) < keys && key_padding[Lane::column(j)]) patch.at[i][j] = -math::kInfinity;
    });
  }

  /// Decides on dropout. A barrier must follow.
  __device__ void draw(Kept& kept) const {
    if (p.dropper.draw == nullptr) return;
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < keys * 8; i += kThreads) {
      kept.bits[i / 8][i % 8] = i % 8 * 8 < queries ? p.dropper.kept_of_block(first_block + i) : 0;
    }
  }

  __device__ bool keeps(const Kept& kept, int query, int key) const {
    return p.dropper.draw == nullptr || (key < keys && kept(query, key));
  }

  const Problem& p;
  int queries, keys;
  int diagonal;  ///< How far a key may be ahead of its query.
  const bool* key_padding;
  const float* bias;
  std::uint64_t first_block;
};

/// A block's work. Queries and keys count from the start of their sequence.
template <bool kOwnsKeys, class Arithmetic, int kSlice>
struct Task {
  __device__ Task(const Problem& problem, unsigned block) : p(problem) {
    const Side& side = kOwnsKeys ? p.keys : p.queries;
    const std::int64_t tile = block / p.strips / p.heads;
    head = block / p.strips % p.heads;
    strip = kSlice == kNarrowSlice ? 0 : static_cast<int>(block % p.strips);
    sequence = side.sequence_of(tile);
    queries = p.queries.rows_of(sequence);
    keys = p.keys.rows_of(sequence);
    if (sequence == side.sequences) (kOwnsKeys ? queries : keys).count = 0;
    start = (tile - side.first_tile_of(sequence)) * kTile;
    rows = owned().tile_at(start);
  }

  __device__ const Run& owned() const { return kOwnsKeys ? keys : queries; }
  __device__ const Run& others() const { return kOwnsKeys ? queries : keys; }
  /// Whether this warp has any of the owned rows.
  __device__ bool has_rows() const { return Lane::first_row() < rows; }
  __device__ int columns_of(int slice) const { return min(kSlice, p.size - slice * kSlice); }

  /// The block's own slice is last, and so stays in shared memory.
  __device__ int slice_after(int slice) const {
    return kSlice == kNarrowSlice || slice + 1 == static_cast<int>(p.strips) ? 0 : slice + 1;
  }

  /// Takes the tile at `first` through all slices, in two stages of shared memory: while
  /// `multiply(stage, slice)` reads one, `start(stage, first, slice)` has begun to fill the other,
  /// perhaps from the next tile. `complete(stage, slice)` adds this thread's part to a stage whose
  /// copies it has waited for. Returns the last stage.
  template <class Start, class Complete, class Multiply>
  __device__ int pass_slices(int& stage, std::int64_t first, std::int64_t end, Start start,
                             Complete complete, Multiply multiply) const {
    int slice = strip;
#pragma unroll 1
    do {
      slice = slice_after(slice);
      await_copy_groups<0>();
      complete(stage, slice);
      __syncthreads();
      const std::int64_t next = slice == strip ? first + kOthers<kSlice> : first;
      if (next < end) start(stage ^ 1, next, slice_after(slice));
      multiply(stage, slice);
      stage ^= 1;
    } while (kSlice != kNarrowSlice && slice != strip);
    return stage ^ 1;
  }

  __device__ FloatArray slice_of(const Operand& x, std::int64_t row, int slice) const {
    FloatArray all = x.data;
    all.is_bf16 = Arithmetic::kTakesBf16 && all.is_bf16;  // So the others have no code for it.
    return all + (row * x.stride + (head * p.size + std::int64_t{slice} * kSlice));
  }

  template <bool kOfKeys>
  __device__ Rows rows_of(const Operand& x, std::int64_t first, int count, int slice) const {
    const std::int64_t row = (kOfKeys ? keys : queries).first + first;
    return {slice_of(x, row, slice), x.stride, count, columns_of(slice),
            kOfKeys && p.key_padding != nullptr ? p.key_padding + row : nullptr};
  }
  __device__ Rows owned_rows(const Operand& x, int slice) const {
    return rows_of<kOwnsKeys>(x, start, rows, slice);
  }
  __device__ Rows other_rows(const Operand& x, std::int64_t first, int slice) const {
    return rows_of<!kOwnsKeys>(x, first, others().tile_at(first, kOthers<kSlice>), slice);
  }

  /// The place of a query in [heads, rows of q].
  __device__ std::int64_t per_query(std::int64_t query) const {
    return head * p.queries.rows + queries.first + query;
  }

  /// Where the block's tile meets the other side's tile that starts at `first`.
  __device__ Meeting meet(std::int64_t first) const {
    const std::int64_t query = kOwnsKeys ? first : start;
    const std::int64_t key = kOwnsKeys ? start : first;
    const int count = others().tile_at(first, kOthers<kSlice>);
    const std::int64_t lead = p.causal ? query - key : kTile;
    const Strides& step = p.bias_step;
    return {.p = p,
            .queries = kOwnsKeys ? count : rows,
            .keys = kOwnsKeys ? rows : count,
            .diagonal = static_cast<int>(max(min(lead, std::int64_t{kTile}), -std::int64_t{kTile})),
            .key_padding = p.key_padding != nullptr ? p.key_padding + keys.first + key : nullptr,
            .bias = p.bias != nullptr ? p.bias + sequence * step[0] + head * step[1] +
                                            query * step[2] + key * step[3]
                                      : nullptr,
            .first_block = weight_block(sequence * p.heads + head, query, key)};
  }

  /// Writes the block's part of a result, with a factor for each of this lane's rows.
  __device__ void store(const Operand& result, const Patch<kSlice>& sums, float upper,
                        float lower) const {
    const int columns = columns_of(strip);
    sums.for_each(columns, [&](int i, int j) {
      if (j % 2 == 1 || Lane::row(i) >= rows) return;
      const float factor = i == 0 ? upper : lower;
      slice_of(result, owned().first + start + Lane::row(i), strip)
          .store_up_to(Lane::column(j), columns - Lane::column(j),
                       Pack<float, 2>{{sums.at[i][j] * factor, sums.at[i][j + 1] * factor}});
    });
  }

  const Problem& p;
  std::int64_t sequence = 0, head = 0;
  Run queries, keys;
  std::int64_t start = 0;  ///< Of the owned tile.
  int rows = 0;            ///< In the owned tile. A spare block has none, or fewer.
  int strip = 0;           ///< The slice that the block writes.
};

/// Chooses the arithmetic, for `instance_for`.
Prepared choose_arithmetic(const AttentionOperands& in, std::size_t scratch_bytes,
                           const CudaStream& stream);

template <class Arithmetic, int kSlice>
struct Instance {};

/// Calls `choose` with the `Instance` of a kernel that suits.
template <class Choose>
auto instance_for(const Problem& problem, const CudaStream& stream, Choose choose) {
  const auto with = [&]<class Arithmetic>(Arithmetic) {
    return problem.size <= kNarrowSlice ? choose(Instance<Arithmetic, kNarrowSlice>{})
                                        : choose(Instance<Arithmetic, kWideSlice>{});
  };
  switch (*static_cast<const Precision*>(stream.state)) {
    case Precision::tf32: return with(InTf32{});
    case Precision::bf16: return with(InBf16{});
    case Precision::fp32: break;
  }
  return with(InFloat32{});
}

}  // namespace reprise::detail::cuda::attention
