// The backward pass of FlashAttention-2, which recomputes the scores a tile at a time.
//
// With weights p and their dropped form w: dv = w^T dy, and the scores get
// ds = w * (dy v^T) - p * sum(dy * y), from which dq = scale ds k and dk = scale ds^T q.
//
// Some blocks own keys and sum dk and dv, and the others own queries and sum dq. Each kind
// computes the scores for itself, which costs two more products and saves all atomics.
#include "cuda/attention/problem.cuh"

namespace reprise::detail {
namespace cuda::attention {
namespace {

constexpr int kLanesForAHead = 8;

/// sum(dy * y) as [heads, rows].
__global__ void attention_expectations(float* expected, FloatArray dy, FloatArray y,
                                       std::int64_t rows, std::int64_t heads, int size) {
  const std::int64_t item = thread_index() / kLanesForAHead;
  const int lane = static_cast<int>(threadIdx.x) % kLanesForAHead;
  const bool exists = item < rows * heads;
  float sum = 0;
  for (int i = lane; exists && i < size; i += kLanesForAHead) {
    sum = fmaf(dy[item * size + i], y[item * size + i], sum);
  }
  sum = combine_in_warp(sum, 1, kLanesForAHead, Plus{});
  if (exists && lane == 0) expected[item % heads * rows + item / heads] = sum;
}

struct Backward {
  Operand dq, dk, dv, dy;
  float* dbias;
  const float *peak, *share, *expected;
};

/// What the forward pass left for a tile's queries, in shared memory. Beyond them it is 0.
struct Softmaxes {
  struct Entry {
    float peak, share, expected;
  };

  __device__ void start(const Backward& from, std::int64_t first, int count) {
    const auto i = static_cast<int>(threadIdx.x);
    if (i >= kTile) return;
    const int present = i < count ? 1 : 0;
    const std::int64_t query = first + std::int64_t{present} * i;
    start_copy<1>(&at[i].peak, from.peak + query, present);
    start_copy<1>(&at[i].share, from.share + query, present);
    start_copy<1>(&at[i].expected, from.expected + query, present);
  }

  Entry at[kTile];
};

template <class Arithmetic, int kSlice>
struct Stage {
  OtherRows<Arithmetic, kSlice> of_scores, of_products;  ///< k and v, or q and dy.
  Softmaxes softmaxes;
  Kept kept;
};

/// The rows of a patch are the owned positions, and its columns those of the other side.
template <bool kOwnsKeys, class Arithmetic, int kSlice>
__device__ void differentiate(const Backward& b, const Problem& p, unsigned block,
                              Stage<Arithmetic, kSlice> (&stages)[2]) {
  const Task<kOwnsKeys, Arithmetic, kSlice> task(p, block);
  if (task.rows <= 0) return;

  const bool writes_dbias = !kOwnsKeys && b.dbias != nullptr && task.strip == 0;
  const bool skips = p.causal && !writes_dbias;
  const std::int64_t begin = skips && kOwnsKeys ? task.start : 0;
  const std::int64_t end =
      skips && !kOwnsKeys ? min(task.others().count, task.start + task.rows) : task.others().count;
  OwnedRows<Arithmetic, kSlice> of_scores;
  OwnedRows<Arithmetic, kSlice> of_products;
  Patch<kSlice> downed;  // dk or dq
  Patch<kSlice> dv;
  const auto start = [&](int stage, std::int64_t first, int slice) {
    const Rows of_other = task.other_rows(kOwnsKeys ? p.q : p.k, first, slice);
    stages[stage].of_scores.start(of_other);
    stages[stage].of_products.start(task.other_rows(kOwnsKeys ? b.dy : p.v, first, slice));
    stages[stage].softmaxes.start(b, task.per_query(kOwnsKeys ? first : task.start),
                                  kOwnsKeys ? of_other.count : task.rows);
    close_copy_group();
  };
  int next_stage = 0;
  if (begin < end) start(0, begin, task.slice_after(task.strip));
  for (std::int64_t first = begin; first < end; first += kOthers<kSlice>) {
    const Meeting tile = task.meet(first);
    const int others = kOwnsKeys ? tile.queries : tile.keys;
    Patch<kOthers<kSlice>> weights;
    Patch<kOthers<kSlice>> dscores;
    const auto complete = [&](int stage, int slice) {
      if (first == begin || p.strips > 1) {
        of_scores.load(task.owned_rows(kOwnsKeys ? p.k : p.q, slice));
        of_products.load(task.owned_rows(kOwnsKeys ? p.v : b.dy, slice));
      }
      stages[stage].of_scores.convert_own_copies((kOwnsKeys ? p.q : p.k).data.is_bf16);
      stages[stage].of_products.convert_own_copies((kOwnsKeys ? b.dy : p.v).data.is_bf16);
      if (slice == task.strip) tile.draw(stages[stage].kept);
    };
    const auto multiply = [&](int stage, int slice) {
      if (!task.has_rows()) return;
      const int columns = task.columns_of(slice);
      Arithmetic::add_scores(weights, of_scores, stages[stage].of_scores, others, columns);
      Arithmetic::add_scores(dscores, of_products, stages[stage].of_products, others, columns);
    };
    const auto& shared =
        stages[task.pass_slices(next_stage, first, end, start, complete, multiply)];
    if (!task.has_rows()) continue;

    tile.score<kOwnsKeys>(weights);
    weights.for_each(others, [&](int i, int j) {
      const int query = kOwnsKeys ? Lane::column(j) : Lane::row(i);
      const int key = kOwnsKeys ? Lane::row(i) : Lane::column(j);
      const auto [peak, share, expected] = shared.softmaxes.at[query];
      const float weight = Arithmetic::exp(weights.at[i][j] - peak) * share;
      weights.at[i][j] = tile.keeps(shared.kept, query, key) ? weight * p.dropper.scale : 0;
      dscores.at[i][j] = fmaf(weights.at[i][j], dscores.at[i][j], -weight * expected);
    });
    if (writes_dbias) {
      const std::int64_t row =
          (task.sequence * p.heads + task.head) * task.queries.count + task.start;
      dscores.for_each(others, [&](int i, int j) {
        if (Lane::row(i) >= tile.queries || Lane::column(j) >= tile.keys) return;
        b.dbias[(row + Lane::row(i)) * task.keys.count + first + Lane::column(j)] =
            dscores.at[i][j];
      });
    }
    const int columns = task.columns_of(task.strip);
    Arithmetic::add_weighted(downed, dscores, shared.of_scores, others, columns);
    if constexpr (kOwnsKeys)
      Arithmetic::add_weighted(dv, weights, shared.of_products, others, columns);
  }
  task.store(kOwnsKeys ? b.dk : b.dq, downed, p.scale, p.scale);
  if constexpr (kOwnsKeys) task.store(b.dv, dv, 1, 1);
}

/// The blocks that own keys have more to do, and so come first. A third on a multiprocessor would
/// spill registers.
template <class Arithmetic, int kSlice>
__global__ void __launch_bounds__(kThreads, 2)
    attention_backward(const __grid_constant__ Backward b, const __grid_constant__ Problem p,
                       unsigned key_blocks) {
  __shared__ Stage<Arithmetic, kSlice> stages[2];
  if (blockIdx.x < key_blocks) {
    differentiate<true>(b, p, blockIdx.x, stages);
  } else {
    differentiate<false>(b, p, blockIdx.x - key_blocks, stages);
  }
}

}  // namespace
}  // namespace cuda::attention

Prepared prepare(const AttentionGradient& kernel, CudaStream& stream) {
  using namespace cuda::attention;
  return choose_arithmetic(kernel.in, kernel.peak.bytes(), stream);
}

void run(const AttentionGradient& kernel, CudaStream& stream) {
  using namespace cuda::attention;
  const Problem problem(kernel.in);
  const bool rounds = *static_cast<const Precision*>(stream.state) == Precision::bf16;
  auto* expected = static_cast<float*>(stream.scratch);
  cuda::enqueue(attention_expectations, cuda::threads(kernel.peak.numel() * kLanesForAHead), stream,
                expected, {kernel.dy, rounds}, {kernel.y, rounds}, problem.queries.rows,
                problem.heads, problem.size);
  const Backward backward{kernel.dq,           kernel.dk,          kernel.dv,           kernel.dy,
                          kernel.dbias.data(), kernel.peak.data(), kernel.share.data(), expected};
  const auto instance =
      instance_for(problem, stream, []<class Arithmetic, int kSlice>(Instance<Arithmetic, kSlice>) {
        return attention_backward<Arithmetic, kSlice>;
      });
  const std::int64_t key_blocks = problem.grid(problem.keys).blocks;
  cuda::enqueue(instance, {key_blocks + problem.grid(problem.queries).blocks, kThreads}, stream,
                backward, problem, static_cast<unsigned>(key_blocks));
}

}  // namespace reprise::detail
