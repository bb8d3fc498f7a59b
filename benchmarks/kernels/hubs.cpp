// Graph layers on edges that are spread evenly, and on as many that all reach one node. If a hub
// kept one thread busy, the second would be the slower by the number of threads.
#include <memory>
#include <string>

#include "common/harness.h"
#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;

constexpr std::int64_t kNodes = 2'000;
constexpr std::int64_t kEdges = 500'000;
constexpr std::int64_t kChannels = 64;

template <class Make>
void add_layer(const std::string& name, const Make& make) {
  for (const Device device : devices()) {
    for (const bool is_star : {false, true}) {
      add("hubs/" + name + (is_star ? "/star/" : "/even/") + name_of(device), [=] {
        const Tensor targets = randint(kEdges, 0, is_star ? 1 : kNodes);
        const graph::Graph edges(stack({randint(kEdges, 0, kNodes), targets}).to(device), kNodes);
        const auto layer = std::make_shared<decltype(make())>(make());
        nn::move_to(*layer, device);
        return of_ops(device,
                      [=, x = randn({kNodes, kChannels}, {device})] { (*layer)(edges, x); });
      });
    }
  }
}

}  // namespace

void add_hub_kernels() {
  add_layer("gcn", [] { return graph::GcnConv(kChannels, kChannels); });
  add_layer("sage", [] { return graph::SageConv(kChannels, kChannels); });
  add_layer("gat", [] { return graph::GatConv(kChannels, kChannels); });
  add_layer("cg", [] { return graph::CgConv(kChannels); });
}

}  // namespace bench
