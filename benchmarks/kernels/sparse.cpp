// Kernels that follow the edges of a power-law graph.
#include "common/power_law_graph.h"
#include "kernels/eigen_baseline.h"
#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;

/// Up to this many entries, a sparse product is also timed as a dense one.
constexpr std::int64_t kMostDenseEntries = 100'000'000;

struct Aggregation {
  explicit Aggregation(const Sizes& sizes) : nodes(sizes[0]), edges(sizes[1]), width(sizes[2]) {}

  graph::Graph graph(Device device) const {
    graph::Graph made = power_law_graph(nodes, edges);
    nn::move_to(made, device);
    return made;
  }
  SparseMatrix matrix(Device device) const { return graph(device).gcn_adjacency(); }
  Tensor features(Device device) const { return randn({nodes, width}, {device}); }

  /// Bytes count a row of x for each entry, as the kernel reads them, mostly from cache.
  Workload counted(Workload made, const SparseMatrix& a) const {
    made.flops = 2 * static_cast<double>(a.nnz() * width);
    made.bytes = 4 * static_cast<double>(a.nnz() * (width + 2) + nodes * width);
    return made;
  }

  MakeOn product(SparseAlgorithm algorithm) const {
    return [shape = *this, algorithm](Device device) {
      const SparseMatrix a = shape.matrix(device);
      const Tensor x = shape.features(device);
      return shape.counted(of_kernels(device, [=] { matmul(a, x, {.algorithm = algorithm}); }), a);
    };
  }

  std::int64_t nodes, edges, width;
};

void add_spmm(const std::string& name, const Sizes& sizes) {
  const Aggregation shape(sizes);
  const std::string csr = name + "/csr";
  add(csr + "/eigen", [=] {
    const SparseMatrix a = shape.matrix(Device::cpu());
    return shape.counted({eigen_product(a, shape.features(Device::cpu()))}, a);
  });
  add_on_devices(csr, shape.product(SparseAlgorithm::csr), {.cpu = csr + "/eigen"}, "spmm");
  const Baselines on_csr{csr + "/cpu", csr + "/cuda"};
  add_on_devices(name + "/scatter", shape.product(SparseAlgorithm::scatter), on_csr);
  if (shape.nodes * shape.nodes > kMostDenseEntries) return;
  const auto dense = [=](Device device) {
    return of_kernels(device, [a = shape.matrix(device).to_dense(), x = shape.features(device)] {
      matmul(a, x);
    });
  };
  add_on_devices(name + "/dense", dense, on_csr);
}

/// The gradient of a sparse matrix's values.
void add_sddmm(const std::string& name, const Sizes& sizes) {
  const auto make = [shape = Aggregation(sizes)](Device device) {
    const SparseMatrix a = shape.matrix(device);
    const Tensor x = shape.features(device);
    const Tensor y = matmul(a.with_values(track(a.values())), x);
    const auto gradient = [=] {
      static_cast<void>(backward(y, {.gradient = x, .retain_graph = true}));
    };
    return shape.counted(of_kernels(device, gradient), a);
  };
  const std::string baseline = name + "/composed";
  add_on_devices(baseline, [shape = Aggregation(sizes)](Device device) {
    return of_kernels(device, [a = shape.matrix(device), x = shape.features(device)] {
      sum(index_select(x, 0, a.row_indices()) * index_select(x, 0, a.column_indices()), 1);
    });
  });
  add_on_devices(name, make, {.cpu = baseline + "/cpu"}, "sddmm");
}

void add_segment_max(const std::string& name, const Sizes& sizes) {
  const Aggregation shape(sizes);
  const auto with = [=](Tensor (*maximum)(const graph::Graph&, const Tensor&)) {
    return [=](Device device) {
      return of_kernels(
          device, [=, g = shape.graph(device), x = shape.features(device)] { maximum(g, x); });
    };
  };
  const std::string baseline = name + "/composed";
  add_on_devices(baseline, with([](const graph::Graph& g, const Tensor& x) {
                   return graph::aggregate(g, graph::gather_sources(g, x), Aggregate::max);
                 }));
  add_on_devices(name, with([](const graph::Graph& g, const Tensor& x) {
                   return graph::aggregate_neighbors(g, x, Aggregate::max);
                 }),
                 {baseline + "/cpu", baseline + "/cuda"});
}

using Conv = Tensor (*)(const graph::CgConv&, const graph::Graph&, const Tensor&);

Tensor fused_cg_conv(const graph::CgConv& layer, const graph::Graph& g, const Tensor& x) {
  return layer(g, x);
}

Tensor composed_cg_conv(const graph::CgConv& layer, const graph::Graph& g, const Tensor& x) {
  const Tensor z = cat({graph::gather_targets(g, x), graph::gather_sources(g, x)}, 1);
  return x + graph::aggregate(g, sigmoid(layer.lin_f(z)) * softplus(layer.lin_s(z)));
}

/// The layer whose messages are the gated sum, forward and backward.
void add_gated_sum(const std::string& name, const Sizes& sizes) {
  const auto with = [shape = Aggregation(sizes)](Conv conv) {
    return [=](Device device) {
      const auto layer = std::make_shared<graph::CgConv>(shape.width);
      nn::move_to(*layer, device);
      return of_kernels(device, [=, g = shape.graph(device), x = shape.features(device)] {
        static_cast<void>(backward(conv(*layer, g, track(x)), {.gradient = x}));
      });
    };
  };
  const std::string baseline = name + "/composed";
  add_on_devices(baseline, with(composed_cg_conv));
  add_on_devices(name, with(fused_cg_conv), {baseline + "/cpu", baseline + "/cuda"});
}

}  // namespace

std::vector<Family> sparse_families() {
  const std::string shape = "/<nodes>x<edges>x<width>";
  const std::vector<Sizes> small{{2708, 10'556, 16}, {2708, 10'556, 256}};
  const std::vector<Sizes> all{
      small[0], small[1], {169'343, 2'300'000, 40}, {169'343, 2'300'000, 256}};
  return {{"spmm" + shape, all, add_spmm},
          {"sddmm" + shape, {all.begin(), all.end() - 1}, add_sddmm},
          {"segment_max" + shape, small, add_segment_max},
          {"gated_sum" + shape, small, add_gated_sum}};
}

}  // namespace bench
