// The forward pass of FlashAttention-2, with its online softmax.
//
// A block takes its queries past the keys, a tile at a time. Each lane keeps, for its two rows, the
// highest score so far and the sums below it, and rescales them when a higher one comes.
#include "cuda/attention/problem.cuh"

namespace reprise::detail {
namespace cuda::attention {
namespace {

/// Left to itself, ptxas would spill registers to fit a fourth block on a multiprocessor.
template <class Arithmetic, int kSlice>
__global__ void __launch_bounds__(kThreads, 3)
    attention_forward(Operand y, float* peaks, float* shares, const __grid_constant__ Problem p) {
  __shared__ OtherRows<Arithmetic, kSlice> k[2], v[2];
  __shared__ Kept kept[2];
  const Task<false, Arithmetic, kSlice> task(p, blockIdx.x);
  if (task.rows <= 0) return;

  const float spare = p.quiet && Lane::t() == 0 ? 1 : 0;
  float peak[2] = {first_peak(p.quiet), first_peak(p.quiet)};
  float total[2] = {spare, spare};  // This lane's part.
  OwnedRows<Arithmetic, kSlice> q;
  Patch<kSlice> sums;
  const std::int64_t end =
      p.causal ? min(task.keys.count, task.start + task.rows) : task.keys.count;
  const auto start = [&](int stage, std::int64_t first, int slice) {
    k[stage].start(task.other_rows(p.k, first, slice));
    v[stage].start(task.other_rows(p.v, first, task.strip));
    close_copy_group();
  };
  int next_stage = 0;
  if (end > 0) start(0, 0, task.slice_after(task.strip));
  for (std::int64_t first = 0; first < end; first += kOthers<kSlice>) {
    const Meeting tile = task.meet(first);
    Patch<kOthers<kSlice>> weights;
    const auto complete = [&](int stage, int slice) {
      if (first == 0 || p.strips > 1) q.load(task.owned_rows(p.q, slice));
      k[stage].convert_own_copies(p.k.data.is_bf16);
      v[stage].convert_own_copies(p.v.data.is_bf16);
      if (slice == task.strip) tile.draw(kept[stage]);
    };
    const int last =
        task.pass_slices(next_stage, first, end, start, complete, [&](int stage, int slice) {
          if (task.has_rows())
            Arithmetic::add_scores(weights, q, k[stage], tile.keys, task.columns_of(slice));
        });
    if (!task.has_rows()) continue;

    float highest[2] = {peak[0], peak[1]};
    tile.score<false>(weights);
    weights.for_each(tile.keys,
                     [&](int i, int j) { highest[i] = fmaxf(highest[i], weights.at[i][j]); });
    float shrink[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      highest[i] = Lane::along_row(highest[i], [](float a, float b) { return fmaxf(a, b); });
      shrink[i] = Arithmetic::exp(peak[i] - highest[i]);
      peak[i] = highest[i];
      total[i] *= shrink[i];
    }
    sums.for_each(kSlice, [&](int i, int j) { sums.at[i][j] *= shrink[i]; });
    weights.for_each(tile.keys, [&](int i, int j) {
      const float weight = Arithmetic::exp(weights.at[i][j] - peak[i]);
      total[i] += weight;
      weights.at[i][j] = tile.keeps(kept[last], Lane::row(i), Lane::column(j)) ? weight : 0;
    });
    Arithmetic::add_weighted(sums, weights, v[last], tile.keys, task.columns_of(task.strip));
  }

  float share[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    total[i] = Lane::along_row(total[i], Plus{});
    share[i] = total[i] == 0 ? 0 : 1 / total[i];
    if (Lane::row(i) >= task.rows || Lane::t() != 0 || task.strip != 0) continue;
    peaks[task.per_query(task.start + Lane::row(i))] = peak[i];
    shares[task.per_query(task.start + Lane::row(i))] = share[i];
  }
  task.store(y, sums, share[0] * p.dropper.scale, share[1] * p.dropper.scale);
}

}  // namespace

Prepared choose_arithmetic(const AttentionOperands& in, std::size_t scratch_bytes,
                           const CudaStream& stream) {
  constexpr const char* kNames[] = {"fp32", "tf32", "bf16"};
  const Precision precision = has_tensor_cores(stream.device) ? in.precision : Precision::fp32;
  return {scratch_bytes, kNames[static_cast<int>(precision)],
          std::make_shared<Precision>(precision)};
}

}  // namespace cuda::attention

Prepared prepare(const Attention& kernel, CudaStream& stream) {
  using namespace cuda::attention;
  return choose_arithmetic(kernel.in, 0, stream);
}

void run(const Attention& kernel, CudaStream& stream) {
  using namespace cuda::attention;
  const Problem problem(kernel.in);
  const auto instance =
      instance_for(problem, stream, []<class Arithmetic, int kSlice>(Instance<Arithmetic, kSlice>) {
        return attention_forward<Arithmetic, kSlice>;
      });
  cuda::enqueue(instance, problem.grid(problem.queries), stream, kernel.y, kernel.peak.data(),
                kernel.share.data(), problem);
}

}  // namespace reprise::detail
