// The gradient of an embedding on the CPU, as a segmented sum over sorted ids.
//
// A task owns a run of the table's rows, and finds their ids by bisection.
#include "reprise/kernels/detail/embedding.h"

#include <algorithm>

#include "cpu/runtime/support.h"

namespace reprise::detail {

void run(const EmbeddingGradient& kernel, CpuStream&) {
  const std::int64_t width = kernel.dweight.shape[1];
  const std::int64_t count = kernel.ids.numel();
  const auto* ids = kernel.ids.data<std::int64_t>();
  const auto sum_rows = [&](std::int64_t begin, std::int64_t end) {
    std::fill_n(kernel.dweight.data() + begin * width, (end - begin) * width, 0.f);
    for (std::int64_t i = count_below(ids, count, begin); i < count && ids[i] < end; ++i) {
      if (ids[i] == kernel.padding) continue;
      float* sum = kernel.dweight.data() + ids[i] * width;
      const float* term = kernel.dy.data() + kernel.places.data<std::int64_t>()[i] * width;
      for (std::int64_t j = 0; j < width; ++j) sum[j] += term[j];
    }
  };
  kernels::parallel_for(kernel.dweight.shape[0], cpu::items_per_task(width), sum_rows);
}

}  // namespace reprise::detail
