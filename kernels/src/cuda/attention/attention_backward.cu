// With weights p and their dropped form w: dv = w^T dy, and the scores get
// ds = w * (dy v^T) - p * sum(dy * y), from which dq = scale ds k and dk = scale ds^T q.
//
// One kernel's blocks own queries and sum dq, and another's own keys and sum dk and dv. Each
// computes the scores for itself, which costs two more products and saves all atomics.
#include "cuda/attention/problem.cuh"

namespace reprise::detail {
namespace cuda::attention {
namespace {

constexpr int kLanesForAHead = 8;

/// sum(dy * y) as [heads, rows].
__global__ void attention_expectations(float* expected, const float* dy, const float* y,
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
  template <class AnyTask>
  __device__ void load(const Backward& from, const AnyTask& task, std::int64_t first) {
    const unsigned i = threadIdx.x;
    if (i >= kTile) return;
    const bool exists = first + i < task.queries.count;
    peak[i] = exists ? from.peak[task.per_query(first + i)] : 0;
    share[i] = exists ? from.share[task.per_query(first + i)] : 0;
    expected[i] = exists ? from.expected[task.per_query(first + i)] : 0;
  }

  float peak[kTile], share[kTile], expected[kTile];
};

/// The rows of a patch are the owned positions, and its columns those of the other side.
template <class Arithmetic, bool kOwnsKeys>
__global__ void __launch_bounds__(kThreads)
    attention_backward(const __grid_constant__ Backward b, const __grid_constant__ Problem p) {
  __shared__ Workspace<Arithmetic> workspace;
  __shared__ Kept kept;
  __shared__ Softmaxes softmaxes;
  const Task<kOwnsKeys> task(p);
  if (task.rows <= 0) return;

  const Run& others = kOwnsKeys ? task.queries : task.keys;
  const bool writes_dbias = !kOwnsKeys && b.dbias != nullptr && task.first_column == 0;
  const bool skips = p.causal && !writes_dbias;
  const std::int64_t end =
      skips && !kOwnsKeys ? min(others.count, task.start + task.rows) : others.count;
  Patch downed;  // dk or dq
  Patch dv;
  for (std::int64_t first = skips && kOwnsKeys ? task.start : 0; first < end; first += kTile) {
    const std::int64_t first_query = kOwnsKeys ? first : task.start;
    const std::int64_t first_key = kOwnsKeys ? task.start : first;
    task.draw(kept, first_query, first_key);
    softmaxes.load(b, task, first_query);
    const auto multiply = [&](const Operand& of_queries, const Operand& of_keys) {
      const Rows x = task.query_rows(of_queries, first_query);
      const Rows y = task.key_rows(of_keys, first_key);
      return kOwnsKeys ? workspace.multiply(y, x, p.size) : workspace.multiply(x, y, p.size);
    };
    Patch weights = multiply(p.q, p.k);
    Patch dscores = multiply(b.dy, p.v);
    Patch::for_each(others.tile_at(first), [&](int i, int j) {
      const int query = kOwnsKeys ? Patch::column(j) : Patch::row(i);
      const int key = kOwnsKeys ? Patch::row(i) : Patch::column(j);
      const float score = task.score(weights.at[i][j], first_query + query, first_key + key);
      const float weight = math::exp(score - softmaxes.peak[query]) * softmaxes.share[query];
      weights.at[i][j] = task.keeps(kept, query, key) ? weight * p.dropper.scale : 0;
      dscores.at[i][j] =
          fmaf(weights.at[i][j], dscores.at[i][j], -weight * softmaxes.expected[query]);
      if (!writes_dbias || query >= task.rows || first_key + key >= task.keys.count) return;
      const std::int64_t row = (task.sequence * p.heads + task.head) * task.queries.count;
      b.dbias[(row + first_query + query) * task.keys.count + first_key + key] = dscores.at[i][j];
    });
    const auto add = [&](Patch& sums, const Patch& factors, const Rows& x) {
      workspace.add_weighted(sums, factors, task.rows, x, task.first_column, task.columns);
    };
    add(downed, dscores, kOwnsKeys ? task.query_rows(p.q, first) : task.key_rows(p.k, first));
    if constexpr (kOwnsKeys) add(dv, weights, task.query_rows(b.dy, first));
  }
  task.store(kOwnsKeys ? b.dk : b.dq, downed, p.scale, p.scale);
  if constexpr (kOwnsKeys) task.store(b.dv, dv, 1, 1);
}

template <class Arithmetic>
void differentiate(const Backward& backward, const Problem& p, const CudaStream& stream) {
  enqueue(attention_backward<Arithmetic, false>, p.grid(p.queries), stream, backward, p);
  enqueue(attention_backward<Arithmetic, true>, p.grid(p.keys), stream, backward, p);
}

}  // namespace
}  // namespace cuda::attention

Prepared prepare(const AttentionGradient& kernel, CudaStream& stream) {
  using namespace cuda::attention;
  return choose_arithmetic(kernel.in, offset_bytes(kernel.in) + kernel.peak.bytes(), stream);
}

void run(const AttentionGradient& kernel, CudaStream& stream) {
  using namespace cuda::attention;
  const Problem problem = pose(kernel.in, stream);
  void* rest = static_cast<std::byte*>(stream.scratch) + offset_bytes(kernel.in);
  auto* expected = static_cast<float*>(rest);
  cuda::enqueue(attention_expectations, cuda::threads(kernel.peak.numel() * kLanesForAHead), stream,
                expected, kernel.dy.data(), kernel.y.data(), problem.queries.rows, problem.heads,
                problem.size);
  const Backward backward{kernel.dq,           kernel.dk,          kernel.dv,           kernel.dy,
                          kernel.dbias.data(), kernel.peak.data(), kernel.share.data(), expected};
  uses_tf32(stream) ? differentiate<InTf32>(backward, problem, stream)
                    : differentiate<InFloat32>(backward, problem, stream);
}

}  // namespace reprise::detail
