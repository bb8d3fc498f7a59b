// nonzero, masked_select and unique. The host compacts a mask into positions, and ops do the rest.
#include "reprise/core/ops/select.h"

#include <numeric>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/sort.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/parallel.h"
#include "tensor/context.h"

namespace reprise {
namespace {

void require_eager(const char* op, const Tensor& x) {
  detail::require_defined(op, x, "the input");
  if (detail::context.recorder == nullptr) return;
  detail::fail(
      "{}: the shape of its result depends on values, which a compiled step does not have yet. "
      "Call it outside the step, or keep the shape with where() or a loss's mask.",
      op);
}

/// int64 [count, rank]: where a mask holds. Tasks count their parts first, and then fill them in.
Tensor positions_in(const Tensor& mask) {
  constexpr std::int64_t kPart = 1 << 12;
  const Tensor host = contiguous(mask.to(Device::cpu()));
  const auto* marks = reinterpret_cast<const std::uint8_t*>(host.span<const bool>().data());
  const std::int64_t parts = detail::ceil_div(mask.numel(), kPart);
  const auto end_of = [&](std::int64_t part) { return std::min((part + 1) * kPart, mask.numel()); };
  std::vector<std::int64_t> starts(parts + 1);
  kernels::parallel_for(parts, 16, [&](std::int64_t part, std::int64_t end) {
    for (; part < end; ++part) {
      starts[part + 1] = std::reduce(marks + part * kPart, marks + end_of(part), std::uint16_t{0});
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const int rank = mask.rank();
  const Tensor positions = empty({starts.back(), rank}, {.dtype = DType::int64});
  std::int64_t* const all = positions.span<std::int64_t>().data();
  kernels::parallel_for(rank > 0 ? parts : 0, 2, [&](std::int64_t part, std::int64_t end) {
    for (std::uint16_t found[kPart + 1] = {}; part < end; ++part) {
      std::int64_t count = 0;  // Without a branch, which a random mask would keep mispredicting.
      for (std::int64_t i = part * kPart, last = end_of(part); i < last; ++i) {
        found[count] = static_cast<std::uint16_t>(i % kPart);
        count += marks[i];
      }
      const std::int64_t width = mask.shape().back();
      Dims row = mask.shape();
      std::int64_t row_start = -width;
      for (std::int64_t i = 0, *to = all + starts[part] * rank; i < count; ++i, to += rank) {
        const std::int64_t flat = part * kPart + found[i];
        if (flat >= row_start + width) {
          row_start = flat - flat % width;
          for (std::int64_t axis = rank - 2, rest = flat / width; axis >= 0;
               rest /= mask.shape()[axis--]) {
            row[axis] = rest % mask.shape()[axis];
          }
        }
        for (int axis = 0; axis < rank - 1; ++axis) to[axis] = row[axis];
        to[rank - 1] = flat - row_start;
      }
    }
  });
  return positions.to(mask.device());
}

Tensor places_in(const Tensor& mask) { return flatten(positions_in(flatten(mask))); }

/// Marks the first of each run of equal elements.
Tensor run_starts(const Tensor& sorted) {
  const Tensor changes = slice(sorted, 0, 1) != slice(sorted, 0, 0, -1);
  return sorted.numel() > 0 ? pad(changes, {1, 0}, true) : changes;
}

}  // namespace

Tensor nonzero(const Tensor& x) {
  require_eager("nonzero", x);
  return positions_in(x.dtype() == DType::boolean ? x : x != 0);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  require_eager("masked_select", x);
  detail::require_type("masked_select", mask, DType::boolean, "the mask");
  const Shape shape = detail::broadcast_shapes("masked_select", x.shape(), mask.shape());
  return index_select(flatten(expand(x, shape)), 0, places_in(expand(mask, shape)));
}

Tensor unique(const Tensor& x) {
  require_eager("unique", x);
  const Tensor sorted = sort(flatten(x.detach())).values;
  return without_gradient("unique", index_select(sorted, 0, places_in(run_starts(sorted))), {x});
}

Unique unique_all(const Tensor& x) {
  require_eager("unique_all", x);
  const auto [sorted, order] = sort(flatten(x.detach()));
  const Tensor is_first = run_starts(sorted);
  const Tensor firsts = places_in(is_first);
  return {without_gradient("unique_all", index_select(sorted, 0, firsts), {x}),
          reshape(scatter(cumsum(is_first, 0) - 1, 0, order, x.numel()), x.shape()),
          slice(pad(firsts, {0, 1}, x.numel()), 0, 1) - firsts};
}

}  // namespace reprise
