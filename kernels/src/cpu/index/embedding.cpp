// The gradient of an embedding on the CPU, as a segmented sum over sorted ids.
//
// A task owns a run of the table's rows, and finds their ids by bisection.
#include "reprise/kernels/detail/embedding.h"

#include <algorithm>

#include "cpu/runtime/support.h"

namespace reprise::detail {

void cpu::sum_embedding_rows(const EmbeddingGradient& kernel, std::int64_t begin, std::int64_t end,
                             std::int64_t width, float* to) {
  const std::int64_t count = kernel.ids.numel();
  const auto* ids = kernel.ids.data<std::int64_t>();
  std::fill_n(to, (end - begin) * width, 0.f);
  for (std::int64_t i = count_below(ids, count, begin); i < count && ids[i] < end; ++i) {
    if (ids[i] == kernel.padding) continue;
    float* sum = to + (ids[i] - begin) * width;
    const float* term = kernel.dy.data() + kernel.places.data<std::int64_t>()[i] * width;
    for (std::int64_t j = 0; j < width; ++j) sum[j] += term[j];
  }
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
