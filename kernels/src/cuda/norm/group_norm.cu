// Group norm and its gradient on a GPU.
//
// A team of threads owns a group of one sample: part of a warp, a warp, or for a large one the
// block. The gradient first has a team take the sums of each channel of each sample, which serve
// both dx and the parameters. Loads are coalesced if x is contiguous.
#include "reprise/kernels/detail/group_norm.h"

#include "cuda/norm/moments.cuh"
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/views.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// Gives each run of `members` channels of each sample to a team.
struct Teams {
  Teams(const View& x, std::int64_t per_sample)
      : batch(x.shape[0]),
        members(x.shape[1] / per_sample),
        size(members * x.shape[2]),
        sample_stride(x.strides[0]),
        channel_stride(x.strides[1]),
        position_stride(x.strides[2]),
        runs(per_sample),
        positions(x.shape[2]),
        lanes(size > std::int64_t{2} * kBlockThreads ? kBlockThreads : lanes_for(size)) {}

  Grid grid() const { return threads(batch * runs.divisor() * lanes.divisor()); }

  std::int64_t batch, members, size;
  std::int64_t sample_stride, channel_stride, position_stride;
  Divider runs, positions, lanes;
};

/// One thread's place in its team.
struct Member {
  __device__ explicit Member(const Teams& all) : teams(all), sample(thread_index()) {
    lane = teams.lanes.peel(sample);
    run = teams.runs.peel(sample);
  }

  /// False in the last block's spare teams, which only take part in shuffles.
  __device__ bool exists() const { return sample < teams.batch; }
  __device__ bool leads() const { return exists() && lane == 0; }

  __device__ float first_element(const float* x) const {
    if (!exists() || teams.size == 0) return 0;
    return x[sample * teams.sample_stride + run * teams.members * teams.channel_stride];
  }

  /// Calls `visit(offset, channel)` for this thread's share.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (std::int64_t i = lane; exists() && i < teams.size; i += teams.lanes.divisor()) {
      std::int64_t channel = i;
      const std::int64_t position = teams.positions.peel(channel);
      channel += run * teams.members;
      visit(sample * teams.sample_stride + channel * teams.channel_stride +
                position * teams.position_stride,
            channel);
    }
  }

  /// Every thread of the block must call these.
  __device__ TwoSums over_team(TwoSums sums) const {
    return sum_in_group(sums, 1, static_cast<int>(teams.lanes.divisor()));
  }
  template <class Terms>
  __device__ TwoSums sum(Terms terms) const {
    TwoSums sums{};
    for_each([&](std::int64_t at, std::int64_t) { sums = sums + terms(at); });
    return over_team(sums);
  }

  const Teams& teams;
  std::int64_t sample, run = 0, lane = 0;
};

__global__ void group_norm(float* y, float* mean, float* scale, const float* x, const float* weight,
                           const float* bias, Teams groups, float eps) {
  const Member member(groups);
  const float origin =
      member.first_element(x);  // From there, a large mean costs the sum no digits.
  const float centre =
      fmaf(member.sum([&](std::int64_t at) { return TwoSums{x[at] - origin, 0}; }).first,
           share_of(groups.size), origin);
  const Moments moments = Moments::of(
      member.sum([&](std::int64_t at) { return deviation(x[at], centre); }), centre, groups.size);
  const float factor = moments.scale(eps);
  if (member.leads()) {
    mean[member.run * groups.batch + member.sample] = moments.mean;
    scale[member.run * groups.batch + member.sample] = factor;
  }
  member.for_each([&](std::int64_t at, std::int64_t channel) {
    y[at] = fmaf(x[at] - moments.mean, factor * entry_or(weight, channel, 1),
                 entry_or(bias, channel, 0));
  });
}

struct Saved {
  const float *x, *mean, *scale;
};

/// The sums of dy and of dy times the normalised x, as [batch, channels].
__global__ void group_norm_channel_sums(TwoSums* cells, const float* dy, Saved saved,
                                        Teams channels, Divider group_members) {
  const Member member(channels);
  std::int64_t group = member.run;
  group_members.peel(group);
  const std::int64_t statistic = group * channels.batch + member.sample;
  const float mean = member.exists() ? saved.mean[statistic] : 0;
  const TwoSums sums =
      member.sum([&](std::int64_t at) { return TwoSums{dy[at], dy[at] * (saved.x[at] - mean)}; });
  if (!member.leads()) return;
  cells[member.sample * channels.runs.divisor() + member.run] = {
      sums.first, sums.second * saved.scale[statistic]};
}

/// With u the normalised x, g = dy * weight, and means over the group:
/// dx = scale * (g - mean(g) - u * mean(g * u)).
__global__ void group_norm_gradient(float* dx, const float* dy, const float* weight,
                                    const TwoSums* cells, Saved saved, Teams groups) {
  const Member member(groups);
  cells += member.sample * groups.runs.divisor() * groups.members;
  TwoSums sums{};
  for (std::int64_t i = member.lane; member.exists() && i < groups.members;
       i += groups.lanes.divisor()) {
    const std::int64_t channel = member.run * groups.members + i;
    const float factor = entry_or(weight, channel, 1) * share_of(groups.size);
    sums = sums + TwoSums{cells[channel].first * factor, cells[channel].second * factor};
  }
  sums = member.over_team(sums);
  if (!member.exists()) return;
  const float mean = saved.mean[member.run * groups.batch + member.sample];
  const float scale = saved.scale[member.run * groups.batch + member.sample];
  member.for_each([&](std::int64_t at, std::int64_t channel) {
    const float rest = fmaf(dy[at], entry_or(weight, channel, 1), -sums.first);
    dx[at] = fmaf((mean - saved.x[at]) * scale, sums.second, rest) * scale;
  });
}

/// A block owns a warp of channels, and its warps share the batch.
__global__ void group_norm_parameter_gradients(float* dweight, float* dbias, const TwoSums* cells,
                                               std::int64_t batch, std::int64_t channels) {
  const std::int64_t channel = std::int64_t{blockIdx.x} * kWarp + threadIdx.x % kWarp;
  TwoSums sums{};
  for (std::int64_t sample = threadIdx.x / kWarp; channel < channels && sample < batch;
       sample += kBlockThreads / kWarp) {
    sums = sums + cells[sample * channels + channel];
  }
  sums = sum_in_group(sums, kWarp, kBlockThreads);
  if (channel >= channels || threadIdx.x >= kWarp) return;
  if (dbias != nullptr) dbias[channel] = sums.first;
  if (dweight != nullptr) dweight[channel] = sums.second;
}

}  // namespace
}  // namespace cuda

void run(const GroupNorm& kernel, CudaStream& stream) {
  const cuda::Teams groups(kernel.x, kernel.mean.shape[0]);
  cuda::enqueue(cuda::group_norm, groups.grid(), stream, kernel.y.data(), kernel.mean.data(),
                kernel.scale.data(), kernel.x.data(), cuda::floats_of(kernel.weight),
                cuda::floats_of(kernel.bias), groups, kernel.eps);
}

void run(const GroupNormGradient& kernel, CudaStream& stream) {
  const std::int64_t count = kernel.x.shape[1];
  const cuda::Teams channels(kernel.x, count);
  const cuda::Teams groups(kernel.x, kernel.mean.shape[0]);
  const cuda::Saved saved{kernel.x.data(), kernel.mean.data(), kernel.scale.data()};
  auto* cells = static_cast<cuda::TwoSums*>(stream.scratch);
  cuda::enqueue(cuda::group_norm_channel_sums, channels.grid(), stream, cells, kernel.dy.data(),
                saved, channels, cuda::Divider(groups.members));
  if (kernel.dx.defined()) {
    cuda::enqueue(cuda::group_norm_gradient, groups.grid(), stream, kernel.dx.data(),
                  kernel.dy.data(), cuda::floats_of(kernel.weight), cells, saved, groups);
  }
  if (kernel.dweight.defined() || kernel.dbias.defined()) {
    cuda::enqueue(cuda::group_norm_parameter_gradients, {.blocks = ceil_div(count, cuda::kWarp)},
                  stream, cuda::floats_of(kernel.dweight), cuda::floats_of(kernel.dbias), cells,
                  groups.batch, count);
  }
}

}  // namespace reprise::detail
