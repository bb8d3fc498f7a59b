// Code motion: hoists an exchange, with the copies that fill its bucket and the exchanges that
// those need.
#include "compile/overlap.h"

#include <algorithm>

#include "compile/dependence.h"

namespace reprise::detail {

std::vector<const Trace::Launch*> start_exchanges_early(
    const Trace& trace, std::span<const Trace::Launch* const> launches) {
  std::vector<bool> is_hoisted(launches.size() + 1);
  for (std::size_t i = launches.size(); i-- > 0;) {
    AnyKernel& kernel = *launches[i]->kernel;
    is_hoisted[i] =
        kernel.goes_on() ||
        (is_hoisted[i + 1] && (kernel.is_exchange() || as_elementwise(kernel) != nullptr));
  }
  std::vector<const Trace::Launch*> order;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const Trace::Launch& launch = *launches[i];
    const auto holds_back = [&](const Trace::Launch* earlier) {
      return !is_hoisted[i] || conflict(trace, launch, *earlier) ||
             (launch.kernel->is_exchange() && earlier->kernel->is_exchange());
    };
    order.insert(std::find_if(order.rbegin(), order.rend(), holds_back).base(), &launch);
  }
  return order;
}

}  // namespace reprise::detail
