// Max and average pooling and their gradients on the CPU.
//
// A task owns rows of the result, and vectors run along `inner`. The commonest windows are
// unrolled, since the loops over their few taps would cost more than the taps.
//
// Where `inner` would not fill half a vector, a task transposes some rows of sixteen planes, so
// that the planes are innermost, and transposes its results back.
#include "reprise/kernels/detail/pooling.h"

#include <limits>
#include <vector>

#include "cpu/conv/pooling_rows.h"
#include "cpu/conv/workspace.h"
#include "cpu/elementwise/block_copy.h"
#include "cpu/runtime/support.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/pooling.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {
namespace {

using Span = PoolAxis::Span;

/// Calls `body(rows, columns)`, with constants if each is `kFew` or `kFew + 1`.
template <int kFew, class Body>
HWY_INLINE void with_counts(std::int64_t rows, std::int64_t columns, Body body) {
  if (rows == kFew && columns == kFew) {
    body(kFew, kFew);
  } else if (rows == kFew + 1 && columns == kFew + 1) {
    body(kFew + 1, kFew + 1);
  } else if (rows == kFew && columns == kFew + 1) {
    body(kFew, kFew + 1);
  } else if (rows == kFew + 1 && columns == kFew) {
    body(kFew + 1, kFew);
  } else {
    body(rows, columns);
  }
}

/// Calls `visit(offset, lanes)` for the vectors at one position.
template <class Visit>
HWY_INLINE void for_each_vector(std::int64_t inner, Visit visit) {
  std::int64_t at = 0;
  for (; at + kLanes <= inner; at += kLanes) visit(at, kLanes);
  if (at < inner) visit(at, inner - at);
}

/// For a result that may be written twice: the last vector overlaps the one before, so none is
/// masked. There are at least `lanes` elements.
template <class Visit>
HWY_INLINE void for_each_whole_vector(std::int64_t inner, std::int64_t lanes, Visit visit) {
  for (std::int64_t at = 0; at < inner - lanes; at += lanes) visit(at);
  visit(inner - lanes);
}

// Each function below writes one row of the result.

template <bool kRemembers, class Tag>
void take_maxima(Tag floats, const cpu::PoolRows& job, std::int64_t row) {
  const hn::RebindToSigned<Tag> integers;
  const Span* spans = job.spans;
  const PoolAxis down = job.pooling.down;
  const PoolAxis across = job.pooling.across;
  const std::int64_t inner = job.inner;
  const Span rows = down.inputs_of(row);
  const float* x = job.source;
  const std::int64_t skipped = job.first_source_row * across.inputs;
  const std::int64_t start = (row - job.first_row) * across.outputs * inner;
  float* y = job.result + start;
  std::int32_t* chosen = kRemembers ? job.chosen + start : nullptr;
  const std::int64_t row_step = down.window.dilation * across.inputs;

  for (std::int64_t column = 0; column < across.outputs; ++column) {
    const std::int64_t corner = rows.first * across.inputs + spans[column].first;
    const auto pool = [&](std::int64_t height, std::int64_t width) REPRISE_INLINED {
      for_each_whole_vector(inner, hn::Lanes(floats), [&](std::int64_t at) REPRISE_INLINED {
        auto best = hn::Set(floats, -std::numeric_limits<float>::infinity());
        auto where = hn::Set(integers, height * width > 0 ? static_cast<std::int32_t>(corner) : -1);
        for (std::int64_t i = 0; i < height; ++i) {
          for (std::int64_t j = 0; j < width; ++j) {
            const std::int64_t position = corner + i * row_step + j * across.window.dilation;
            const auto value = hn::LoadU(floats, x + (position - skipped) * inner + at);
            const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
            best = hn::IfThenElse(wins, value, best);
            where = hn::IfThenElse(hn::RebindMask(integers, wins),
                                   hn::Set(integers, static_cast<std::int32_t>(position)), where);
          }
        }
        hn::StoreU(best, floats, y + column * inner + at);
        if constexpr (kRemembers) hn::StoreU(where, integers, chosen + column * inner + at);
      });
    };
    with_counts<2>(rows.count, spans[column].count, pool);
  }
}

template <class Tag>
void gather_from_maxima(Tag floats, const cpu::PoolRows& job, std::int64_t row) {
  const hn::RebindToSigned<Tag> integers;
  const Span* spans = job.spans;
  const PoolAxis down = job.pooling.down;
  const PoolAxis across = job.pooling.across;
  const std::int64_t inner = job.inner;
  const Span rows = down.outputs_of(row);
  const std::int64_t start =
      rows.count == 0 ? 0 : (rows.first - job.first_source_row) * across.outputs * inner;
  const float* dy = job.source + start;
  const std::int32_t* chosen = job.chosen + start;
  float* dx = job.result + (row - job.first_row) * across.inputs * inner;

  for (std::int64_t column = 0; column < across.inputs; ++column) {
    const auto position =
        hn::Set(integers, static_cast<std::int32_t>(row * across.inputs + column));
    const std::int64_t first = spans[column].first;
    const auto gather = [&](std::int64_t height, std::int64_t width) REPRISE_INLINED {
      for_each_whole_vector(inner, hn::Lanes(floats), [&](std::int64_t at) REPRISE_INLINED {
        auto total = hn::Zero(floats);
        for (std::int64_t i = 0; i < height; ++i) {
          for (std::int64_t j = 0; j < width; ++j) {
            const std::int64_t from = (i * across.outputs + first + j) * inner + at;
            const auto is_here = hn::Eq(hn::LoadU(integers, chosen + from), position);
            total = hn::Add(total, hn::IfThenElseZero(hn::RebindMask(floats, is_here),
                                                      hn::LoadU(floats, dy + from)));
          }
        }
        hn::StoreU(total, floats, dx + column * inner + at);
      });
    };
    with_counts<1>(rows.count, spans[column].count, gather);
  }
}

constexpr hn::CappedTag<float, cpu::PoolRows::kLeastInner> kFewFloats;

}  // namespace

void max_pool_gradient_row(const cpu::PoolRows& job, std::int64_t row) {
  job.inner >= kLanes ? gather_from_maxima(kFloats, job, row)
                      : gather_from_maxima(kFewFloats, job, row);
}

void max_pool_row(const cpu::PoolRows& job, std::int64_t row) {
  const auto take = [&](auto tag) {
    job.chosen != nullptr ? take_maxima<true>(tag, job, row) : take_maxima<false>(tag, job, row);
  };
  job.inner >= kLanes ? take(kFloats) : take(kFewFloats);
}

void average_pool_row(const cpu::PoolRows& job, std::int64_t row) {
  const Span* spans = job.spans;
  const PoolAxis down = job.pooling.down;
  const PoolAxis across = job.pooling.across;
  const std::int64_t inner = job.inner;
  const Span rows = down.inputs_of(row);
  const float row_weight = down.weight_in(row);
  const float* x = job.source + (rows.first - job.first_source_row) * across.inputs * inner;
  float* y = job.result + (row - job.first_row) * across.outputs * inner;

  for (std::int64_t column = 0; column < across.outputs; ++column) {
    const Span columns = spans[column];
    const Vector weight = splat(row_weight * across.weight_in(column));
    for_each_vector(inner, [&](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
      Vector total = hn::Zero(kFloats);
      for (std::int64_t i = 0; i < rows.count; ++i) {
        const float* from = x + (i * across.inputs + columns.first) * inner + at;
        Vector of_row = hn::Zero(kFloats);
        for (std::int64_t j = 0; j < columns.count; ++j) {
          of_row = hn::Add(of_row, load_up_to(from + j * inner, lanes));
        }
        total = hn::Add(total, of_row);
      }
      store_first(hn::Mul(total, weight), y + column * inner + at, lanes);
    });
  }
}

void average_pool_gradient_row(const cpu::PoolRows& job, std::int64_t row) {
  const Span* spans = job.spans;
  const PoolAxis down = job.pooling.down;
  const PoolAxis across = job.pooling.across;
  const std::int64_t inner = job.inner;
  const Span rows = down.outputs_of(row);
  float* dx = job.result + (row - job.first_row) * across.inputs * inner;

  // The row stays in L1, so each weight is worked out once and its term added to memory.
  std::fill_n(dx, across.inputs * inner, 0.f);
  for (std::int64_t i = rows.first; i < rows.first + rows.count; ++i) {
    const float row_weight = down.weight_in(i);
    for (std::int64_t j = 0; j < across.outputs; ++j) {
      const Vector weight = splat(row_weight * across.weight_in(j));
      // A load would wait for the masked store beside it, so the first term is only stored.
      const bool is_first =
          i == rows.first && (j == 0 || spans[j - 1].first + spans[j - 1].count <= spans[j].first);
      const float* from = job.source + ((i - job.first_source_row) * across.outputs + j) * inner;
      for_each_vector(inner, [&](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
        const Vector term = hn::Mul(load_up_to(from + at, lanes), weight);
        for (std::int64_t k = 0; k < spans[j].count; ++k) {
          float* to = dx + (spans[j].first + k) * inner + at;
          store_first(is_first ? term : hn::Add(load_up_to(to, lanes), term), to, lanes);
        }
      });
    }
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {
namespace {

using Spans = std::vector<PoolAxis::Span>;

Prepared tabulate(const PoolAxis& axis, bool of_inputs) {
  auto spans = std::make_shared<Spans>();
  for (std::int64_t i = 0; i < (of_inputs ? axis.inputs : axis.outputs); ++i) {
    spans->push_back(of_inputs ? axis.outputs_of(i) : axis.inputs_of(i));
  }
  return {.state = std::move(spans)};
}

/// One pass of pooling, from a source to a result that are both [planes, rows, columns, inner].
class PoolPass {
 public:
  using RowFunction = void (*)(const cpu::PoolRows&, std::int64_t row);

  PoolPass(const Pooling& pooling, const View& source, const View& result, const View& chosen,
           bool is_gradient, const CpuStream& stream)
      : whole_{pooling,
               static_cast<const Spans*>(stream.state)->data(),
               source.shape[3],
               static_cast<const float*>(source.address),
               static_cast<float*>(result.address),
               static_cast<std::int32_t*>(chosen.address)},
        planes_(source.shape[0]),
        height_(result.shape[1]),
        source_row_(source.shape[2] * source.shape[3]),
        result_row_(result.shape[2] * result.shape[3]),
        source_plane_(source.shape[1] * source_row_),
        result_plane_(height_ * result_row_),
        is_gradient_(is_gradient) {}

  void run(RowFunction function) const {
    if (planes_ * result_plane_ == 0) return;
    const std::int64_t row_work = std::max(source_plane_ / height_, result_row_);
    if (whole_.inner >= cpu::PoolRows::kLeastInner) {
      return kernels::parallel_for(planes_ * height_, cpu::items_per_task(row_work),
                                   [&](std::int64_t begin, std::int64_t end) {
                                     for (std::int64_t i = begin; i < end; ++i)
                                       function(at_plane(i / height_), i % height_);
                                   });
    }
    const std::int64_t band = std::min(height_, cpu::items_per_task(kPlanesTogether * row_work));
    const std::int64_t bands = ceil_div(height_, band);
    kernels::parallel_for(ceil_div(planes_, kPlanesTogether) * bands,
                          cpu::items_per_task(kPlanesTogether * band * row_work),
                          [&](std::int64_t begin, std::int64_t end) {
                            for (std::int64_t i = begin; i < end; ++i) {
                              run_transposed(function, i / bands * kPlanesTogether,
                                             i % bands * band,
                                             std::min(height_, (i % bands + 1) * band));
                            }
                          });
  }

 private:
  static constexpr std::int64_t kPlanesTogether = 16;  // The lanes of the widest vector.

  cpu::PoolRows at_plane(std::int64_t plane) const {
    cpu::PoolRows job = whole_;
    job.source += plane * source_plane_;
    job.result += plane * result_plane_;
    if (job.chosen != nullptr) job.chosen += plane * (is_gradient_ ? source_plane_ : result_plane_);
    return job;
  }

  /// The rows of the source that rows [begin, end) of the result read.
  PoolAxis::Span source_rows(std::int64_t begin, std::int64_t end) const {
    const PoolAxis& down = whole_.pooling.down;
    const std::int64_t gap = is_gradient_ || down.adaptive ? 1 : down.window.dilation;
    std::int64_t first = std::numeric_limits<std::int64_t>::max();
    std::int64_t last = -1;
    for (std::int64_t row = begin; row < end; ++row) {
      const PoolAxis::Span rows = is_gradient_ ? down.outputs_of(row) : down.inputs_of(row);
      if (rows.count == 0) continue;
      first = std::min(first, rows.first);
      last = std::max(last, rows.first + (rows.count - 1) * gap);
    }
    return last < 0 ? PoolAxis::Span{0, 0} : PoolAxis::Span{first, last - first + 1};
  }

  void run_transposed(RowFunction function, std::int64_t plane, std::int64_t begin,
                      std::int64_t end) const {
    const cpu::PoolRows own = at_plane(plane);
    const std::int64_t planes = std::min(kPlanesTogether, planes_ - plane);
    const PoolAxis::Span rows = source_rows(begin, end);
    const std::int64_t read = rows.count * source_row_;
    const std::int64_t written = (end - begin) * result_row_;
    const auto [source, result, chosen] = cpu::Workspace::of_this_thread().floats(
        kPlanesTogether * read, kPlanesTogether * written,
        own.chosen == nullptr ? 0 : kPlanesTogether * (is_gradient_ ? read : written));
    auto* own_chosen = reinterpret_cast<float*>(own.chosen);  // Transposing only moves the bits.
    const auto take = [&](const float* from, float* to) {
      cpu::transpose(from + rows.first * source_row_, source_plane_, to, kPlanesTogether, planes,
                     read);
    };
    const auto give = [&](const float* from, float* to) {
      cpu::transpose(from, kPlanesTogether, to + begin * result_row_, result_plane_, written,
                     planes);
    };

    take(own.source, source);
    if (own_chosen != nullptr && is_gradient_) take(own_chosen, chosen);
    const cpu::PoolRows job{
        own.pooling,
        own.spans,
        kPlanesTogether * own.inner,
        source,
        result,
        own_chosen != nullptr ? reinterpret_cast<std::int32_t*>(chosen) : nullptr,
        rows.first,
        begin};
    for (std::int64_t row = begin; row < end; ++row) function(job, row);
    give(result, own.result);
    if (own_chosen != nullptr && !is_gradient_) give(chosen, own_chosen);
  }

  cpu::PoolRows whole_;
  std::int64_t planes_, height_;
  std::int64_t source_row_, result_row_, source_plane_, result_plane_;  // In floats.
  bool is_gradient_;
};

bool takes_maxima(const Pooling& pooling) { return pooling.kind == Pooling::Kind::max; }

}  // namespace

Prepared prepare(const Pool& kernel, CpuStream&) { return tabulate(kernel.pooling.across, false); }

Prepared prepare(const PoolGradient& kernel, CpuStream&) {
  return tabulate(kernel.pooling.across, takes_maxima(kernel.pooling));
}

void run(const Pool& kernel, CpuStream& stream) {
  PoolPass(kernel.pooling, kernel.x, kernel.y, kernel.chosen, /*is_gradient=*/false, stream)
      .run(takes_maxima(kernel.pooling) ? REPRISE_DISPATCH(max_pool_row)
                                        : REPRISE_DISPATCH(average_pool_row));
}

void run(const PoolGradient& kernel, CpuStream& stream) {
  PoolPass(kernel.pooling, kernel.dy, kernel.dx, kernel.chosen, /*is_gradient=*/true, stream)
      .run(takes_maxima(kernel.pooling) ? REPRISE_DISPATCH(max_pool_gradient_row)
                                        : REPRISE_DISPATCH(average_pool_gradient_row));
}

}  // namespace reprise::detail
#endif
