// The gradient of an embedding on the CPU, as a segmented sum over sorted ids.
//
// A task owns a run of the table's rows, and finds their ids by bisection.
#include "reprise/kernels/detail/embedding.h"

#include <algorithm>

#include "cpu/runtime/support.h"

namespace reprise::detail {

namespace {

/// Adds the term of the i-th of the sorted ids.
void add_term(const EmbeddingGradient& kernel, std::int64_t i, std::int64_t width, float* sum) {
  if (kernel.ids.data<std::int64_t>()[i] == kernel.padding) return;
  const std::int64_t place = kernel.places.defined() ? kernel.places.data<std::int64_t>()[i] : i;
  const float* term = kernel.dy.data() + place * width;
  for (std::int64_t j = 0; j < width; ++j) sum[j] += term[j];
}

}  // namespace

void cpu::sum_embedding_rows(const EmbeddingGradient& kernel, std::int64_t begin, std::int64_t end,
                             std::int64_t width, float* to) {
  const std::int64_t count = kernel.ids.numel();
  const auto* ids = kernel.ids.data<std::int64_t>();
  std::fill_n(to, (end - begin) * width, 0.f);
  for (std::int64_t i = count_below(ids, count, begin); i < count && ids[i] < end; ++i) {
    add_term(kernel, i, width, to + (ids[i] - begin) * width);
  }
}

void run(const LookedUpGradient& kernel, CpuStream&) {
  const EmbeddingGradient& sums = kernel.sums;
  const std::int64_t count = sums.ids.numel();
  const std::int64_t width = sums.dweight.shape[1];
  const auto* ids = sums.ids.data<std::int64_t>();
  kernels::parallel_for(
      count, cpu::items_per_task(width), [&](std::int64_t begin, std::int64_t end) {
        std::fill_n(sums.dweight.data() + begin * width, (end - begin) * width, 0.f);
        for (std::int64_t row = begin; row < end; ++row) {
          if (row > 0 && ids[row] == ids[row - 1]) continue;
          for (std::int64_t i = row; i < count && ids[i] == ids[row]; ++i) {
            add_term(sums, i, width, sums.dweight.data() + row * width);
          }
        }
      });
}

void run(const EmbeddingGradient& kernel, CpuStream&) {
  const std::int64_t width = kernel.dweight.shape[1];
  kernels::parallel_for(kernel.dweight.shape[0], cpu::items_per_task(width),
                        [&](std::int64_t begin, std::int64_t end) {
                          cpu::sum_embedding_rows(kernel, begin, end, width,
                                                  kernel.dweight.data() + begin * width);
                        });
}

}  // namespace reprise::detail
