// Attention and its gradient on the CPU, as in FlashAttention: tiled, with an online softmax.
//
// A task owns one head of one sequence, or some of its queries, so nothing is shared and every sum
// has one order. It takes kTile queries at a time past the keys, kTile at a time, and all of that
// stays in L1.
//
// A tile of scores is held transposed, keys down and queries across. The softmax then runs down the
// lanes of vectors and never across them, and only the queries need transposing.
#include "reprise/kernels/detail/attention.h"

#include <utility>

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/exp-inl.h"
#include "cpu/elementwise/philox-inl.h"
#include "cpu/elementwise/transpose-inl.h"
#include "cpu/gemm/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {
namespace {

using cpu::Matrix;

constexpr std::int64_t kTile = kDrawnQueries;
static_assert(kTile * (7 * kMaxHeadSize + 4 * kTile) <= cpu::kThreadBufferFloats);
/// Larger heads stay in float32, since the buffer has no room for their words.
constexpr std::int64_t kMostPairedSize = kMaxHeadSize / 2;
constexpr std::int64_t kPairedFloats = kTile * kMostPairedSize / 2;

/// Rows of floats that are `stride` apart.
struct Rows {
  float* data;
  std::int64_t stride;

  float* operator[](std::int64_t row) const { return data + row * stride; }
  Rows from(std::int64_t row) const { return {(*this)[row], stride}; }
  Matrix matrix() const { return {data, stride, 1}; }
};

template <int kRows, int kVectors>
void multiply_with(Tile tile, Rows c, std::int64_t rows, std::int64_t columns, bool adds) {
  const Matrix a = tile.a;
  const float* b = tile.b;
  for (std::int64_t j = 0; j < columns; j += kVectors * kLanes) {
    tile.columns = std::min(kVectors * kLanes, columns - j);
    tile.b = b + j;
    for (std::int64_t i = 0; i < rows; i += kRows) {
      tile.rows = std::min<std::int64_t>(kRows, rows - i);
      tile.a = a.from(i, 0);
      tile.c = c[i] + j;
      tile.addend = adds ? tile.c : nullptr;
      multiply_any_width<kRows, kVectors>(tile);
    }
  }
}

/// c[rows, columns] = a[rows, depth] b[depth, columns], plus c if `adds`. Given room for twice
/// kPairedFloats, it rounds a and b to bfloat16.
void multiply_rows(Rows c, Matrix a, Rows b, std::int64_t rows, std::int64_t columns,
                   std::int64_t depth, bool adds, float* room) {
  constexpr std::int64_t kLeastSide = 16;  // Below it, converting costs more than it saves.
  const bool in_pairs = room != nullptr && std::min(rows, depth) >= kLeastSide;
  if (in_pairs) {
    const std::int64_t words = cpu::words_of(depth, true);
    if (a.column_stride == 1) {
      cpu::convert_along(a, rows, depth, true, room, round_up(words, kLineFloats));
      a = {room, round_up(words, kLineFloats), 1};
    } else {
      cpu::convert_across(a.transposed(), depth, rows, true, room, kTile);
      a = {room, 1, kTile};
    }
    const Rows paired{room + kPairedFloats, round_up(columns, kLineFloats)};
    cpu::convert_across(b.matrix(), depth, columns, true, paired.data, paired.stride);
    b = paired;
    depth = words;
  }
  const Tile tile{.depth = depth,
                  .a = a,
                  .b = b.data,
                  .b_stride = b.stride,
                  .c_stride = c.stride,
                  .addend_stride = c.stride,
                  .words = words_for(in_pairs)};
  if (rows <= 2) return multiply_with<2, kWideVectors>(tile, c, rows, columns, adds);
  columns <= kTallVectors* kLanes
      ? multiply_with<kTallRows, kTallVectors>(tile, c, rows, columns, adds)
      : multiply_with<kWideRows, kWideVectors>(tile, c, rows, columns, adds);
}

HWY_INLINE void scale_row(float* to, const float* from, std::int64_t count, float factor) {
  for (std::int64_t i = 0; i < count; i += kLanes) {
    const std::int64_t lanes = std::min(kLanes, count - i);
    store_first(hn::Mul(load_first(from + i, lanes), hn::Set(kFloats, factor)), to + i, lanes);
  }
}

/// A run of positions.
struct Run {
  std::int64_t first = 0, count = 0;

  std::int64_t end() const { return first + count; }
  /// The tile that starts `start` positions in, counted from the start of this run.
  Run tile(std::int64_t start) const { return {start, std::min(kTile, count - start)}; }
};

std::int64_t offset_at(const In& offsets, std::int64_t i) {
  return offsets.dtype == DType::int32 ? offsets.data<std::int32_t>()[i]
                                       : offsets.data<std::int64_t>()[i];
}

Run rows_of(const In& x, const In& offsets, std::int64_t sequence, std::int64_t sequences) {
  if (!offsets.defined()) return {x.shape[0] / sequences * sequence, x.shape[0] / sequences};
  const std::int64_t first = offset_at(offsets, sequence);
  return {first, offset_at(offsets, sequence + 1) - first};
}

/// What both passes do for one head of one sequence: packing its operands and scoring them.
class Head {
 protected:
  Head(const AttentionOperands& in, std::int64_t item)
      : in_(in),
        item_(item),
        sequence_(item / in.heads),
        head_(item % in.heads),
        size_(in.head_size()),
        queries_(rows_of(in.q, in.query_offsets, sequence_, in.sequences)),
        keys_(rows_of(in.k, in.key_offsets, sequence_, in.sequences)) {}

  /// Room in this thread's buffer.
  Rows take(std::int64_t rows, std::int64_t columns) {
    const std::int64_t stride = round_up(columns, kLineFloats);
    return {std::exchange(free_, free_ + rows * stride), stride};
  }

  void multiply(Rows c, Matrix a, Rows b, std::int64_t rows, std::int64_t columns,
                std::int64_t depth, bool adds = false) const {
    multiply_rows(c, a, b, rows, columns, depth, adds, pairs_);
  }

  /// This head's columns of a tensor, from the first row of `run` on.
  Rows part_of(const View& x, const Run& run) const {
    return Rows{static_cast<float*>(x.address) + head_ * size_, x.strides[0]}.from(run.first);
  }

  /// This head's and sequence's part of [heads, rows of q].
  float* per_query(const View& x) const {
    return static_cast<float*>(x.address) + head_ * x.shape[1] + queries_.first;
  }

  bool is_padding(std::int64_t key) const {
    return in_.key_padding.defined() && in_.key_padding.data<bool>()[keys_.first + key];
  }

  /// The keys that any of these queries may see.
  Run keys_seen_by(const Run& queries) const {
    return {0, in_.causal ? std::min(keys_.count, queries.end()) : keys_.count};
  }

  /// Copies rows, and fills each up to whole vectors with zeros.
  void pack(Rows to, Rows from, std::int64_t count, float factor = 1) const {
    constexpr std::int64_t kRowsAhead = 8;  // A head's part of a row is too short for the hardware.
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t i = 0; i < size_; i += kLanes) {
        __builtin_prefetch(from[row + kRowsAhead] + i);
        const Vector value = load_first(from[row] + i, std::min(kLanes, size_ - i));
        hn::Store(hn::Mul(value, hn::Set(kFloats, factor)), kFloats, to[row] + i);
      }
    }
  }

  /// Copies rows into columns, with zeros in the columns that fill up the last vector.
  void transpose(Rows to, Rows from, std::int64_t count) const {
    for (std::int64_t i = 0; i < size_; ++i) {
      hn::Store(hn::Zero(kFloats), kFloats, to[i] + round_up(count, kLanes) - kLanes);
    }
    transpose_matrix(from.data, from.stride, to.data, to.stride, count, size_);
  }

  void load_queries(const Run& queries) const {
    pack(q_, part_of(in_.q, queries_).from(queries.first), queries.count, in_.scale);
    transpose(q_across_, q_, queries.count);
  }

  /// Loads a tile of keys and values, and leaves its masked scores and its random bits.
  void score(const Run& queries, const Run& keys) const {
    pack(k_, part_of(in_.k, keys_).from(keys.first), keys.count);
    pack(v_, part_of(in_.v, keys_).from(keys.first), keys.count);
    const std::int64_t columns = round_up(queries.count, kLanes);
    queries.count == 1 ? score_one_query(keys.count)
                       : multiply(scores_, k_.matrix(), q_across_, keys.count, columns, size_);
    if (in_.bias.defined()) add_bias(queries, keys);
    for (std::int64_t j = 0; j < keys.count; ++j) {
      const std::int64_t key = keys.first + j;
      std::int64_t hidden = in_.causal ? std::min(key - queries.first, columns) : 0;
      if (is_padding(key)) {
        hidden = columns;
        std::fill_n(k_[j], size_, 0.f);  // A weight of 0 would not cancel a NaN.
        std::fill_n(v_[j], size_, 0.f);
      }
      std::fill_n(scores_[j], hidden, -math::kInfinity);
    }
    if (!in_.dropout.drops()) return;
    draw_blocks(*in_.dropout.draw.data<philox::Draw>(),
                weight_block(item_, queries.first, keys.first), keys.count * kTile / 8, bits_);
  }

  /// Zeroes the lanes that dropout takes from the vector at this place of the tile.
  HWY_INLINE Vector drop(Vector weights, std::int64_t key, std::int64_t query) const {
    if (!in_.dropout.drops()) return weights;
    constexpr hn::RebindToSigned<Floats> kInts;
    constexpr hn::Rebind<std::uint16_t, Floats> kHalves;
    const auto* bits = static_cast<const HalfWord*>(bits_) + key * kTile + query;
    const auto drawn = hn::PromoteTo(kInts, hn::Load(kHalves, bits));
    const auto is_dropped = hn::Lt(drawn, hn::Set(kInts, in_.dropout.threshold));
    return hn::IfThenZeroElse(hn::RebindMask(kFloats, is_dropped), weights);
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes): the two passes work on these.
  const AttentionOperands& in_;
  std::int64_t item_, sequence_, head_, size_;
  Run queries_, keys_;
  float* free_ = cpu::thread_buffer();
  Rows q_ = take(kTile, size_);  ///< Times the scale.
  Rows q_across_ = take(size_, kTile);
  Rows k_ = take(kTile, size_), v_ = take(kTile, size_);
  Rows scores_ = take(kTile, kTile);
  void* bits_ = take(kTile, kTile / 2).data;
  float* pairs_ = rounds_to_bf16(in_.precision) && size_ <= kMostPairedSize
                      ? take(2, kPairedFloats).data
                      : nullptr;
  // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  /// One query would leave all other lanes idle, so vectors run along the head instead.
  void score_one_query(std::int64_t keys) const {
    for (std::int64_t j = 0; j < keys; ++j) {
      Vector sum = hn::Zero(kFloats);
      for (std::int64_t i = 0; i < size_; i += kLanes) {
        sum = hn::MulAdd(hn::Load(kFloats, k_[j] + i), hn::Load(kFloats, q_[0] + i), sum);
      }
      hn::Store(hn::IfThenElseZero(hn::FirstN(kFloats, 1), hn::SumOfLanes(kFloats, sum)), kFloats,
                scores_[j]);
    }
  }

  void add_bias(const Run& queries, const Run& keys) const {
    const Strides& step = in_.bias.strides;
    for (std::int64_t i = 0; i < queries.count; ++i) {
      const float* bias =
          in_.bias.data() + sequence_ * step[0] + head_ * step[1] + (queries.first + i) * step[2];
      for (std::int64_t j = 0; j < keys.count; ++j) {
        const float term = bias[(keys.first + j) * step[3]];
        scores_[j][i] = term == -math::kInfinity ? term : scores_[j][i] + term;  // Hides a NaN too.
      }
    }
  }
};

class ForwardPass : Head {
 public:
  ForwardPass(const Attention& kernel, std::int64_t item)
      : Head(kernel.in, item), kernel_(kernel) {}

  /// Deals the tiles of queries out back and forth, since under a causal mask they grow.
  void run(std::int64_t part, std::int64_t parts) const {
    for (std::int64_t i = 0; i * kTile < queries_.count; ++i) {
      const std::int64_t turn = i % (2 * parts);
      if (std::min(turn, 2 * parts - 1 - turn) == part) attend(queries_.tile(i * kTile));
    }
  }

 private:
  void attend(const Run& queries) const {
    load_queries(queries);
    std::fill_n(peak_, kTile, first_peak(in_.quiet));
    std::fill_n(total_, kTile, in_.quiet ? 1.f : 0.f);
    const Run seen = keys_seen_by(queries);
    if (seen.count == 0) std::fill_n(sums_.data, queries.count * sums_.stride, 0.f);
    for (std::int64_t j = 0; j < seen.count; j += kTile) {
      const Run keys = seen.tile(j);
      score(queries, keys);
      for (std::int64_t i = 0; i < queries.count; i += kLanes) weigh(i, keys.count);
      for (std::int64_t i = 0; j > 0 && i < queries.count; ++i) {
        scale_row(sums_[i], sums_[i], size_, shrink_[i]);
      }
      add_values(queries.count, keys.count, j > 0);
    }
    const Rows y = part_of(kernel_.y, queries_).from(queries.first);
    for (std::int64_t i = 0; i < queries.count; ++i) {
      const float share = total_[i] == 0 ? 0 : 1 / total_[i];
      per_query(kernel_.peak)[queries.first + i] = peak_[i];
      per_query(kernel_.share)[queries.first + i] = share;
      scale_row(y[i], sums_[i], size_, share * in_.dropout.scale);
    }
  }

  void add_values(std::int64_t queries, std::int64_t keys, bool adds) const {
    bool is_safe = true;
    for (std::int64_t j = 0; j < keys && (in_.causal || in_.bias.defined()); ++j) {
      is_safe &= all_finite(v_[j], round_up(size_, kLanes));
    }
    if (is_safe)
      return multiply(sums_, scores_.matrix().transposed(), v_, queries, size_, keys, adds);
    // A weight of 0 would not cancel the NaN of a value that its query does not see.
    for (std::int64_t i = 0; i < queries; ++i) {
      if (!adds) std::fill_n(sums_[i], size_, 0.f);
      for (std::int64_t j = 0; j < keys; ++j) {
        if (scores_[j][i] == 0) continue;
        multiply(sums_.from(i), {scores_[j] + i, 0, 0}, v_.from(j), 1, size_, 1, true);
      }
    }
  }

  /// Turns one vector's width of scores into exponentials below the highest score so far.
  void weigh(std::int64_t query, std::int64_t keys) const {
    const Rows scores = scores_;
    const Vector earlier = hn::Load(kFloats, peak_ + query);
    Vector peak = earlier;
    for (std::int64_t j = 0; j < keys; ++j) {
      peak = hn::Max(hn::Load(kFloats, scores[j] + query), peak);
    }
    const Vector shrink = exp(hn::Sub(earlier, peak));
    Vector total = hn::Mul(hn::Load(kFloats, total_ + query), shrink);
    for (std::int64_t j = 0; j < keys; ++j) {
      const Vector weight = exp(hn::Sub(hn::Load(kFloats, scores[j] + query), peak));
      total = hn::Add(total, weight);
      hn::Store(drop(weight, j, query), kFloats, scores[j] + query);
    }
    hn::Store(peak, kFloats, peak_ + query);
    hn::Store(total, kFloats, total_ + query);
    hn::Store(shrink, kFloats, shrink_ + query);
  }

  const Attention& kernel_;
  Rows sums_ = take(kTile, size_);
  float* peak_ = take(1, kTile).data;
  float* total_ = take(1, kTile).data;
  float* shrink_ = take(1, kTile).data;  ///< What a new peak does to the sums so far.
};

/// With weights p and their dropped form w: dv = w^T dy, and the scores get
/// ds = w * (dy v^T) - p * sum(dy * y), from which dq = scale ds k and dk = scale ds^T q.
class BackwardPass : Head {
 public:
  BackwardPass(const AttentionGradient& kernel, std::int64_t item)
      : Head(kernel.in, item), kernel_(kernel) {}

  void run() const {
    for (std::int64_t j = 0; j < keys_.count; ++j) {
      std::fill_n(dk_[j], size_, 0.f);
      std::fill_n(dv_[j], size_, 0.f);
    }
    if (kernel_.dbias.defined()) std::fill_n(dbias().data, queries_.count * keys_.count, 0.f);
    for (std::int64_t i = 0; i < queries_.count; i += kTile) differentiate(queries_.tile(i));
  }

 private:
  Rows dbias() const {
    return {kernel_.dbias.data() + item_ * queries_.count * keys_.count, keys_.count};
  }

  void differentiate(const Run& queries) const {
    load_queries(queries);
    load_gradient(queries);
    const Run seen = keys_seen_by(queries);
    if (seen.count == 0) std::fill_n(dq_.data, queries.count * dq_.stride, 0.f);
    for (std::int64_t j = 0; j < seen.count; j += kTile) {
      const Run keys = seen.tile(j);
      score(queries, keys);
      multiply(dscores_, v_.matrix(), dy_across_, keys.count, round_up(queries.count, kLanes),
               size_);
      for (std::int64_t i = 0; i < queries.count; i += kLanes) weigh(queries, i, keys.count);
      multiply(dv_.from(j), scores_.matrix(), dy_, keys.count, size_, queries.count, true);
      multiply(dk_.from(j), dscores_.matrix(), q_, keys.count, size_, queries.count, true);
      multiply(dq_, dscores_.matrix().transposed(), k_, queries.count, size_, keys.count, j > 0);
      if (kernel_.dbias.defined()) store_dbias(queries, keys);
    }
    const Rows dq = part_of(kernel_.dq, queries_).from(queries.first);
    for (std::int64_t i = 0; i < queries.count; ++i) scale_row(dq[i], dq_[i], size_, in_.scale);
  }

  void load_gradient(const Run& queries) const {
    pack(dy_, part_of(kernel_.dy, queries_).from(queries.first), queries.count);
    transpose(dy_across_, dy_, queries.count);
    const Rows y = part_of(kernel_.y, queries_).from(queries.first);
    for (std::int64_t row = 0; row < queries.count; ++row) {
      Vector sum = hn::Zero(kFloats);
      for (std::int64_t i = 0; i < size_; i += kLanes) {
        sum = hn::MulAdd(load_first(y[row] + i, std::min(kLanes, size_ - i)),
                         hn::Load(kFloats, dy_[row] + i), sum);
      }
      expected_[row] = sum_of_lanes(sum);
    }
  }

  /// For one vector's width, turns the scores into w, and dy v^T into ds.
  void weigh(const Run& queries, std::int64_t query, std::int64_t keys) const {
    const Rows scores = scores_;
    const Rows dscores = dscores_;
    const std::int64_t lanes = std::min(kLanes, queries.count - query);
    const Vector peak = load_first(per_query(kernel_.peak) + queries.first + query, lanes);
    const Vector share = load_first(per_query(kernel_.share) + queries.first + query, lanes);
    const Vector expected = load_first(expected_ + query, lanes);
    const Vector scale = hn::Set(kFloats, in_.dropout.scale);
    for (std::int64_t j = 0; j < keys; ++j) {
      const Vector p = hn::Mul(exp(hn::Sub(hn::Load(kFloats, scores[j] + query), peak)), share);
      const Vector w = drop(hn::Mul(p, scale), j, query);
      hn::Store(w, kFloats, scores[j] + query);
      hn::Store(hn::MulSub(w, hn::Load(kFloats, dscores[j] + query), hn::Mul(p, expected)), kFloats,
                dscores[j] + query);
    }
  }

  void store_dbias(const Run& queries, const Run& keys) const {
    for (std::int64_t i = 0; i < queries.count; ++i) {
      float* row = dbias()[queries.first + i] + keys.first;
      for (std::int64_t j = 0; j < keys.count; ++j) row[j] = dscores_[j][i];
    }
  }

  const AttentionGradient& kernel_;
  Rows dk_ = part_of(kernel_.dk, keys_), dv_ = part_of(kernel_.dv, keys_);
  Rows dy_ = take(kTile, size_), dy_across_ = take(size_, kTile);
  Rows dq_ = take(kTile, size_);
  Rows dscores_ = take(kTile, kTile);
  float* expected_ = take(1, kTile).data;  ///< sum(dy * y)
};

void attend_head(const Attention& kernel, std::int64_t item, std::int64_t part,
                 std::int64_t parts) {
  ForwardPass(kernel, item).run(part, parts);
}

void differentiate_head(const AttentionGradient& kernel, std::int64_t item) {
  BackwardPass(kernel, item).run();
}

}  // namespace
}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

/// How many rows of x are in a sequence. Throws at a bad offset.
std::int64_t rows_in_use(const In& x, const In& offsets, std::int64_t sequences,
                         const CpuStream& stream) {
  if (!offsets.defined()) return x.shape[0];
  const auto at = [&](std::int64_t i) { return HWY_STATIC_DISPATCH(offset_at)(offsets, i); };
  for (std::int64_t i = sequences; i >= 0; --i) {
    const std::int64_t most = i == 0 ? 0 : i == sequences ? x.shape[0] : at(i + 1);
    cpu::check_index(at(i), most + 1, stream);
  }
  return at(sequences);
}

struct Extent {
  std::int64_t sequences = 0, queries = 0, keys = 0;
};

Extent checked_extent(const AttentionOperands& in, const CpuStream& stream) {
  return {in.sequences, rows_in_use(in.q, in.query_offsets, in.sequences, stream),
          rows_in_use(in.k, in.key_offsets, in.sequences, stream)};
}

void clear_rows_from(std::int64_t first, const Out& x) {
  for (std::int64_t row = first; row < x.shape[0]; ++row) {
    std::fill_n(x.data() + row * x.strides[0], x.shape[1], 0.f);
  }
}

template <class Task>
void share_out(std::int64_t items, std::int64_t flops, const Task& task) {
  constexpr std::int64_t kMinTaskFlops = 1 << 17;
  constexpr std::int64_t kFlopsForSetUp = 1 << 13;
  if (items == 0) return;
  kernels::parallel_for(items, kMinTaskFlops / (flops / items + kFlopsForSetUp),
                        [&](std::int64_t begin, std::int64_t end) {
                          for (std::int64_t item = begin; item < end; ++item) task(item);
                        });
}

}  // namespace

void run(const Attention& kernel, CpuStream& stream) {
  const Extent used = checked_extent(kernel.in, stream);
  clear_rows_from(used.queries, kernel.y);
  const std::int64_t rows = kernel.y.shape[0];
  for (std::int64_t head = 0; head < kernel.in.heads; ++head) {
    const std::int64_t first = head * rows + used.queries;
    std::fill_n(kernel.peak.data() + first, rows - used.queries, first_peak(kernel.in.quiet));
    std::fill_n(kernel.share.data() + first, rows - used.queries, 0.f);
  }
  // A few heads would not divide evenly among the threads, so those share each head's queries.
  const std::int64_t heads = used.sequences * kernel.in.heads;
  const std::int64_t threads = num_threads();
  const bool is_balanced = heads % threads == 0 || heads >= 8 * threads;
  const std::int64_t parts =
      is_balanced ? 1
                  : std::clamp<std::int64_t>(ceil_div(used.queries / used.sequences, kDrawnQueries),
                                             1, threads);
  const auto attend = REPRISE_DISPATCH(attend_head);
  share_out(heads * parts, kernel.cost().flops,
            [&](std::int64_t task) { attend(kernel, task / parts, task % parts, parts); });
}

void run(const AttentionGradient& kernel, CpuStream& stream) {
  const Extent used = checked_extent(kernel.in, stream);
  clear_rows_from(used.queries, kernel.dq);
  clear_rows_from(used.keys, kernel.dk);
  clear_rows_from(used.keys, kernel.dv);
  const auto differentiate = REPRISE_DISPATCH(differentiate_head);
  share_out(used.sequences * kernel.in.heads, kernel.cost().flops,
            [&](std::int64_t item) { differentiate(kernel, item); });
}

}  // namespace reprise::detail
#endif
