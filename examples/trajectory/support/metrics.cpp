// Computes minADE, minFDE and the miss rate.
#include "metrics.h"

#include <cmath>

namespace examples::trajectory {

using namespace reprise;

Errors best_errors(const Tensor& paths, const Tensor& futures) {
  const Tensor distances = sqrt(sum(square(paths - unsqueeze(futures, 1)), 3));
  const auto [closest, mode] = min(select(distances, 2, -1), 1);
  return {squeeze(gather(mean(distances, 2), 1, unsqueeze(mode, 1)), 1), closest};
}

void Score::add(const Errors& errors) {
  constexpr double kMissMetres = 2;
  scenes_ += errors.final.numel();
  average_ += sum(errors.average).item<double>();
  final_ += sum(errors.final).item<double>();
  misses_ += sum(!(errors.final <= kMissMetres)).item<double>();
}

void Score::add_other_ranks(const distributed::Group& group) {
  scenes_ = std::llround(group.all_reduce(static_cast<double>(scenes_)));
  for (double* total : {&average_, &final_, &misses_}) *total = group.all_reduce(*total);
}

}  // namespace examples::trajectory
