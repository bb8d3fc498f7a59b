// Max and average pooling and their gradients on the CPU.
//
// A task owns rows of the result, and vectors run along `inner`. The commonest windows are
// unrolled, since the loops over their few taps would cost more than the taps.
#include "reprise/kernels/detail/pooling.h"

#include <limits>
#include <vector>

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

/// Calls `body` with the tag of a vector that `inner` fills.
template <class Body>
HWY_INLINE void with_vectors_for(std::int64_t inner, Body body) {
  if (inner >= kLanes) {
    body(kFloats);
  } else if (inner >= 4) {
    body(hn::CappedTag<float, 4>());
  } else {
    body(hn::CappedTag<float, 1>());
  }
}

// Each function below writes row `row` of plane `plane`. `spans` has the inputs of each column of
// outputs, or for the gradient of maxima the outputs of each column of inputs.

template <class Tag>
void take_maxima(Tag floats, const Pool& kernel, const Span* spans, std::int64_t plane,
                 std::int64_t row) {
  const hn::RebindToSigned<Tag> integers;
  const PoolAxis down = kernel.pooling.down;
  const PoolAxis across = kernel.pooling.across;
  const std::int64_t inner = kernel.x.shape[3];
  const Span rows = down.inputs_of(row);
  const float* x = kernel.x.data() + plane * down.inputs * across.inputs * inner;
  const std::int64_t start = (plane * down.outputs + row) * across.outputs * inner;
  float* y = kernel.y.data() + start;
  std::int32_t* chosen =
      kernel.chosen.defined() ? kernel.chosen.data<std::int32_t>() + start : nullptr;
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
            const auto value = hn::LoadU(floats, x + position * inner + at);
            const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
            best = hn::IfThenElse(wins, value, best);
            where = hn::IfThenElse(hn::RebindMask(integers, wins),
                                   hn::Set(integers, static_cast<std::int32_t>(position)), where);
          }
        }
        hn::StoreU(best, floats, y + column * inner + at);
        if (chosen != nullptr) hn::StoreU(where, integers, chosen + column * inner + at);
      });
    };
    with_counts<2>(rows.count, spans[column].count, pool);
  }
}

template <class Tag>
void gather_from_maxima(Tag floats, const PoolGradient& kernel, const Span* spans,
                        std::int64_t plane, std::int64_t row) {
  const hn::RebindToSigned<Tag> integers;
  const PoolAxis down = kernel.pooling.down;
  const PoolAxis across = kernel.pooling.across;
  const std::int64_t inner = kernel.dx.shape[3];
  const Span rows = down.outputs_of(row);
  const std::int64_t start = (plane * down.outputs + rows.first) * across.outputs * inner;
  const float* dy = kernel.dy.data() + start;
  const std::int32_t* chosen = kernel.chosen.data<std::int32_t>() + start;
  float* dx = kernel.dx.data() + (plane * down.inputs + row) * across.inputs * inner;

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

}  // namespace

void max_pool_row(const Pool& kernel, const Span* spans, std::int64_t plane, std::int64_t row) {
  with_vectors_for(kernel.x.shape[3],
                   [&](auto tag) { take_maxima(tag, kernel, spans, plane, row); });
}

void max_pool_gradient_row(const PoolGradient& kernel, const Span* spans, std::int64_t plane,
                           std::int64_t row) {
  with_vectors_for(kernel.dx.shape[3],
                   [&](auto tag) { gather_from_maxima(tag, kernel, spans, plane, row); });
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
