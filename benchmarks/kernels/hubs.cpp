// Graph layers on edges that are spread evenly, and on as many that all reach one node. If a hub
// kept one thread busy, the second would be the slower by the number of threads.
#include <memory>
#include <string>

#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;

template <class Make>
void add_hub_layer(const std::string& name, const Sizes& sizes, const Make& make) {
  const auto on_graph = [=](bool is_star) {
    return [=](Device device) {
      const std::int64_t nodes = sizes[0];
      const std::int64_t edges = sizes[1];
      const Tensor targets = randint(edges, 0, is_star ? 1 : nodes);
      const graph::Graph graph(stack({randint(edges, 0, nodes), targets}).to(device), nodes);
      const auto layer = std::make_shared<decltype(make())>(make());
      nn::move_to(*layer, device);
      return of_kernels(device,
                        [=, x = randn({nodes, sizes[2]}, {device})] { (*layer)(graph, x); });
    };
  };
  add_on_devices(name + "/even", on_graph(false));
  add_on_devices(name + "/star", on_graph(true), {name + "/even/cpu", name + "/even/cuda"});
}

void add_layers(const std::string& name, const Sizes& sizes) {
  const std::int64_t width = sizes[2];
  add_hub_layer(name + "/gcn", sizes, [=] { return graph::GcnConv(width, width); });
  add_hub_layer(name + "/sage", sizes, [=] { return graph::SageConv(width, width); });
  add_hub_layer(name + "/gat", sizes, [=] { return graph::GatConv(width, width); });
  add_hub_layer(name + "/cg", sizes, [=] { return graph::CgConv(width); });
}

}  // namespace

std::vector<Family> hub_families() {
  return {{"hubs/<nodes>x<edges>x<width>", {{2'000, 500'000, 64}}, add_layers}};
}

}  // namespace bench
