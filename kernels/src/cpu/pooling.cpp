// A task owns rows of the result, and vectors run along `inner`. The commonest windows are
// unrolled, since the loops over their few taps would cost more than the taps.
#include "reprise/kernels/detail/pooling.h"

#include <limits>
#include <vector>

#include "cpu/support.h"
#include "cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {
namespace {

using Span = PoolAxis::Span;

/// Positions travel as the bits of floats, whose partial loads and stores they share.
constexpr hn::RebindToSigned<Floats> kPositions;

HWY_INLINE auto splat_position(std::int64_t position) {
  return hn::Set(kPositions, static_cast<std::int32_t>(position));
}

/// Calls `body(rows, columns)`, with constants if they are both `kFew` or both `kFew + 1`.
template <int kFew, class Body>
HWY_INLINE void with_counts(std::int64_t rows, std::int64_t columns, Body body) {
  if (rows == kFew && columns == kFew) {
    body(kFew, kFew);
  } else if (rows == kFew + 1 && columns == kFew + 1) {
    body(kFew + 1, kFew + 1);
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

}  // namespace

// Each of these writes row `row` of plane `plane`. `spans` has the inputs of each column of
// outputs, or for the gradient of maxima the outputs of each column of inputs.

void max_pool_row(const Pool& kernel, const Span* spans, std::int64_t plane, std::int64_t row) {
  const PoolAxis down = kernel.pooling.down;
  const PoolAxis across = kernel.pooling.across;
  const std::int64_t inner = kernel.x.shape[3];
  const Span rows = down.inputs_of(row);
  const float* x = kernel.x.data() + plane * down.inputs * across.inputs * inner;
  const std::int64_t start = (plane * down.outputs + row) * across.outputs * inner;
  float* y = kernel.y.data() + start;
  float* chosen = kernel.chosen.defined() ? kernel.chosen.data() + start : nullptr;
  const std::int64_t row_step = down.window.dilation * across.inputs;

  for (std::int64_t column = 0; column < across.outputs; ++column) {
    const std::int64_t corner = rows.first * across.inputs + spans[column].first;
    const auto pool = [&](std::int64_t height, std::int64_t width) REPRISE_INLINED {
      for_each_vector(inner, [&](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
        Vector best = splat(-std::numeric_limits<float>::infinity());
        Vector where = hn::BitCast(kFloats, splat_position(height * width > 0 ? corner : -1));
        for (std::int64_t i = 0; i < height; ++i) {
          for (std::int64_t j = 0; j < width; ++j) {
            const std::int64_t position = corner + i * row_step + j * across.window.dilation;
            const Vector value = load_up_to(x + position * inner + at, lanes);
            const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
            best = hn::IfThenElse(wins, value, best);
            where = hn::IfThenElse(wins, hn::BitCast(kFloats, splat_position(position)), where);
          }
        }
        store_first(best, y + column * inner + at, lanes);
        if (chosen != nullptr) store_first(where, chosen + column * inner + at, lanes);
      });
    };
    with_counts<2>(rows.count, spans[column].count, pool);
  }
}

void average_pool_row(const Pool& kernel, const Span* spans, std::int64_t plane, std::int64_t row) {
  const PoolAxis down = kernel.pooling.down;
  const PoolAxis across = kernel.pooling.across;
  const std::int64_t inner = kernel.x.shape[3];
  const Span rows = down.inputs_of(row);
  const float row_weight = down.weight_in(row);
  const float* x = kernel.x.data() + (plane * down.inputs + rows.first) * across.inputs * inner;
  float* y = kernel.y.data() + (plane * down.outputs + row) * across.outputs * inner;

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

void max_pool_gradient_row(const PoolGradient& kernel, const Span* spans, std::int64_t plane,
                           std::int64_t row) {
  const PoolAxis down = kernel.pooling.down;
  const PoolAxis across = kernel.pooling.across;
  const std::int64_t inner = kernel.dx.shape[3];
  const Span rows = down.outputs_of(row);
  const std::int64_t start = (plane * down.outputs + rows.first) * across.outputs * inner;
  const float* dy = kernel.dy.data() + start;
  const float* chosen = kernel.chosen.data() + start;
  float* dx = kernel.dx.data() + (plane * down.inputs + row) * across.inputs * inner;

  for (std::int64_t column = 0; column < across.inputs; ++column) {
    const auto position = splat_position(row * across.inputs + column);
    const std::int64_t first = spans[column].first;
    const auto gather = [&](std::int64_t height, std::int64_t width) REPRISE_INLINED {
      for_each_vector(inner, [&](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
        Vector total = hn::Zero(kFloats);
        for (std::int64_t i = 0; i < height; ++i) {
          for (std::int64_t j = 0; j < width; ++j) {
            const std::int64_t from = (i * across.outputs + first + j) * inner + at;
            const auto where = hn::BitCast(kPositions, load_up_to(chosen + from, lanes));
            const auto is_here = hn::RebindMask(kFloats, hn::Eq(where, position));
            total = hn::Add(total, hn::IfThenElseZero(is_here, load_up_to(dy + from, lanes)));
          }
        }
        store_first(total, dx + column * inner + at, lanes);
      });
    };
    with_counts<1>(rows.count, spans[column].count, gather);
  }
}

void average_pool_gradient_row(const PoolGradient& kernel, const Span* spans, std::int64_t plane,
                               std::int64_t row) {
  const PoolAxis down = kernel.pooling.down;
  const PoolAxis across = kernel.pooling.across;
  const std::int64_t inner = kernel.dx.shape[3];
  const Span rows = down.outputs_of(row);
  const float* dy = kernel.dy.data() + plane * down.outputs * across.outputs * inner;
  float* dx = kernel.dx.data() + (plane * down.inputs + row) * across.inputs * inner;

  // The row stays in L1, so each weight is worked out once and its term added to memory.
  std::fill_n(dx, across.inputs * inner, 0.f);
  for (std::int64_t i = rows.first; i < rows.first + rows.count; ++i) {
    const float row_weight = down.weight_in(i);
    for (std::int64_t j = 0; j < across.outputs; ++j) {
      const Vector weight = splat(row_weight * across.weight_in(j));
      const float* from = dy + (i * across.outputs + j) * inner;
      for_each_vector(inner, [&](std::int64_t at, std::int64_t lanes) REPRISE_INLINED {
        const Vector term = hn::Mul(load_up_to(from + at, lanes), weight);
        for (std::int64_t k = 0; k < spans[j].count; ++k) {
          float* to = dx + (spans[j].first + k) * inner + at;
          store_first(hn::Add(load_up_to(to, lanes), term), to, lanes);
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

template <class Kernel, class Function>
void for_rows(const Kernel& kernel, const View& result, const View& image, const CpuStream& stream,
              Function* function) {
  const std::int64_t height = result.shape[1];
  const std::int64_t rows = result.shape[0] * height;
  if (result.numel() == 0) return;
  const PoolAxis::Span* spans = static_cast<const Spans*>(stream.state)->data();
  kernels::parallel_for(rows, cpu::items_per_task(image.numel() / rows),
                        [&](std::int64_t begin, std::int64_t end) {
                          for (std::int64_t i = begin; i < end; ++i) {
                            function(kernel, spans, i / height, i % height);
                          }
                        });
}

bool takes_maxima(const Pooling& pooling) { return pooling.kind == Pooling::Kind::max; }

}  // namespace

Prepared prepare(const Pool& kernel, CpuStream&) { return tabulate(kernel.pooling.across, false); }

Prepared prepare(const PoolGradient& kernel, CpuStream&) {
  return tabulate(kernel.pooling.across, takes_maxima(kernel.pooling));
}

void run(const Pool& kernel, CpuStream& stream) {
  for_rows(kernel, kernel.y, kernel.x, stream,
           takes_maxima(kernel.pooling) ? REPRISE_DISPATCH(max_pool_row)
                                        : REPRISE_DISPATCH(average_pool_row));
}

void run(const PoolGradient& kernel, CpuStream& stream) {
  for_rows(kernel, kernel.dx, kernel.dx, stream,
           takes_maxima(kernel.pooling) ? REPRISE_DISPATCH(max_pool_gradient_row)
                                        : REPRISE_DISPATCH(average_pool_gradient_row));
}

}  // namespace reprise::detail
#endif
