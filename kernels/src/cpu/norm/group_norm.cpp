// Group norm and its gradient on the CPU.
//
// A task owns whole groups, and passes over each while it is in cache. Vectors run along whichever
// axis is innermost: the positions, the channels of a matrix of rows, or the samples of a batch.
#include "reprise/kernels/detail/group_norm.h"

#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/group_norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {
namespace {

enum class Lanes : std::uint8_t { positions, channels, samples };

struct Geometry {
  Geometry(const View& x, const View& mean)
      : batch(x.shape[0]),
        channels(x.shape[1]),
        positions(x.shape[2]),
        groups(mean.shape[0]),
        members(channels / groups) {
    if (!x.is_contiguous()) {
      lanes = Lanes::samples;
    } else if (positions == 1) {
      lanes = Lanes::channels;
    }
  }

  std::int64_t samples_at_once() const { return lanes == Lanes::samples ? kLanes : 1; }
  std::int64_t group_size() const { return members * positions; }

  std::int64_t batch, channels, positions, groups, members;
  Lanes lanes = Lanes::positions;
};

/// The elements of a group that share their weights: a channel's, or a vector of a row.
struct Part {
  Strip strip;
  Entries channels;
  Entries cells;  ///< In a [batch, channels] that is laid out as x is.
};

/// One group of one sample, or of a sample in each lane.
struct Group {
  const Geometry& of;
  std::int64_t index, sample;

  HWY_INLINE std::int64_t samples() const {
    return std::min(of.samples_at_once(), of.batch - sample);
  }
  HWY_INLINE Entries statistics() const { return {index * of.batch + sample, samples()}; }

  /// `count` channels from `first` on.
  HWY_INLINE Strip strip(std::int64_t first, std::int64_t count) const {
    const std::int64_t length = count * of.positions;
    return of.lanes == Lanes::samples
               ? Strip::down(first * of.positions * of.batch + sample, length, of.batch, samples())
               : Strip::along((sample * of.channels + first) * of.positions, length);
  }
  HWY_INLINE Strip whole() const { return strip(index * of.members, of.members); }

  HWY_INLINE Vector first_element(const float* x) const {
    return of.group_size() > 0 ? Entries{whole().start, samples()}.load(x) : splat(0);
  }

  HWY_INLINE TwoSums over_group(const TwoSums& sums) const {
    return of.lanes == Lanes::samples ? sums : sums.over_lanes();
  }

  template <class Visit>
  HWY_INLINE void for_each_part(Visit visit) const {
    const std::int64_t step = of.lanes == Lanes::channels ? kLanes : 1;
    const std::int64_t end = (index + 1) * of.members;
    for (std::int64_t first = index * of.members; first < end; first += step) {
      const std::int64_t count = std::min(step, end - first);
      visit(Part{strip(first, count),
                 {first, count},
                 of.lanes == Lanes::samples ? Entries{first * of.batch + sample, samples()}
                                            : Entries{sample * of.channels + first, count}});
    }
  }
};

template <class Visit>
void for_each_group(const Geometry& geometry, Visit visit) {
  constexpr std::int64_t kCostPerGroup = 64;  // In elements: the sums across lanes, and the root.
  const std::int64_t step = geometry.samples_at_once();
  kernels::parallel_for(ceil_div(geometry.batch, step) * geometry.groups,
                        cpu::items_per_task(geometry.group_size() * step + kCostPerGroup),
                        [&](std::int64_t begin, std::int64_t end) {
                          for (std::int64_t i = begin; i < end; ++i) {
                            visit(Group{geometry, i % geometry.groups, i / geometry.groups * step});
                          }
                        });
}

HWY_INLINE Vector share_of(const Group& group) {
  return splat(1 / static_cast<float>(std::max<std::int64_t>(group.of.group_size(), 1)));
}

HWY_INLINE void normalize(const GroupNorm& kernel, const Group& group) {
  const float* x = kernel.x.data();
  float* y = kernel.y.data();
  const Strip whole = group.whole();
  const Vector origin =
      group.first_element(x);  // From there, a large mean costs the sum no digits.
  const Vector centre = hn::MulAdd(
      group.over_group(TwoSums(whole.deviations(x, origin).first)).first, share_of(group), origin);
  const Moments moments =
      Moments::of(group.over_group(whole.deviations(x, centre)), centre, group.of.group_size());
  const Vector scale = moments.scale(kernel.eps);
  group.statistics().store(moments.mean, kernel.mean.data());
  group.statistics().store(scale, kernel.scale.data());
  group.for_each_part([&](const Part& part) REPRISE_INLINED {
    const Vector gain = hn::Mul(scale, part.channels.load_or(kernel.weight, 1));
    const Vector bias = part.channels.load_or(kernel.bias, 0);
    part.strip.for_each([=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      const Vector centred = hn::Sub(load_up_to(x + at, lanes), moments.mean);
      store_first(hn::MulAdd(centred, gain, bias), y + at, lanes);
    });
  });
}

/// With u the normalised x, g = dy * weight, and means over the group:
/// dx = scale * (g - mean(g) - u * mean(g * u)). The sums of dy and dy * u go to `cells`.
HWY_INLINE void differentiate(const GroupNormGradient& kernel, const Group& group, float* cells) {
  const float* x = kernel.x.data();
  const float* dy = kernel.dy.data();
  const Vector mean = group.statistics().load(kernel.mean.data());
  const Vector scale = group.statistics().load(kernel.scale.data());
  const auto normalised = [=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
    return hn::Mul(hn::Sub(load_up_to(x + at, lanes), mean), scale);
  };
  TwoSums weighted;
  group.for_each_part([&](const Part& part) REPRISE_INLINED {
    const TwoSums sums = part.strip.sum([=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      const Vector incoming = load_up_to(dy + at, lanes);
      return TwoSums{incoming, hn::Mul(incoming, normalised(at, lanes))};
    });
    const Vector weight = part.channels.load_or(kernel.weight, 1);
    weighted.add({hn::Mul(sums.first, weight), hn::Mul(sums.second, weight)});
    const TwoSums cell = group.of.lanes == Lanes::positions ? sums.over_lanes() : sums;
    part.cells.store(cell.first, cells);
    part.cells.store(cell.second, cells + group.of.batch * group.of.channels);
  });
  if (!kernel.dx.defined()) return;

  weighted = group.over_group(weighted);
  const Vector offset = hn::Mul(weighted.first, share_of(group));
  const Vector slope = hn::Mul(weighted.second, share_of(group));
  float* dx = kernel.dx.data();
  group.for_each_part([&](const Part& part) REPRISE_INLINED {
    const Vector weight = part.channels.load_or(kernel.weight, 1);
    part.strip.for_each([=](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      const Vector rest = hn::MulSub(load_up_to(dy + at, lanes), weight, offset);
      store_first(hn::Mul(hn::NegMulAdd(normalised(at, lanes), slope, rest), scale), dx + at,
                  lanes);
    });
  });
}

void sum_over_batch(const Geometry& of, const float* cells, const Out& result) {
  if (!result.defined()) return;
  if (of.lanes == Lanes::samples) {
    for (std::int64_t channel = 0; channel < of.channels; ++channel) {
      result.data()[channel] =
          sum_of_lanes(Strip::along(channel * of.batch, of.batch).total(cells));
    }
    return;
  }
  for (std::int64_t first = 0; first < of.channels; first += kLanes) {
    const std::int64_t count = std::min(kLanes, of.channels - first);
    store_first(Strip::down(first, of.batch, of.channels, count).total(cells),
                result.data() + first, count);
  }
}

}  // namespace

void group_norm(const GroupNorm& kernel) {
  for_each_group({kernel.x, kernel.mean}, [&](const Group& group) { normalize(kernel, group); });
}

void group_norm_gradient(const GroupNormGradient& kernel, float* cells) {
  const Geometry geometry(kernel.x, kernel.mean);
  for_each_group(geometry, [&](const Group& group) { differentiate(kernel, group, cells); });
  sum_over_batch(geometry, cells, kernel.dbias);
  sum_over_batch(geometry, cells + geometry.batch * geometry.channels, kernel.dweight);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

void run(const GroupNorm& kernel, CpuStream&) { REPRISE_DISPATCH(group_norm)(kernel); }

void run(const GroupNormGradient& kernel, CpuStream& stream) {
  REPRISE_DISPATCH(group_norm_gradient)(kernel, static_cast<float*>(stream.scratch));
}

}  // namespace reprise::detail
#endif
