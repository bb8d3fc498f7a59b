// Dense products. A layout has a letter for a and one for b: n as it is, t stored transposed.
#include <string_view>

#include "kernels/eigen_baseline.h"
#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;

struct Product {
  std::int64_t m, n, k;
  std::string layout;

  Tensor operand(std::size_t which, Device device) const {
    const Shape shape = which == 0 ? Shape{m, k} : Shape{k, n};
    if (layout[which] == 'n') return randn(shape, {device});
    return transpose(randn({shape[1], shape[0]}, {device}));
  }
  double flops() const { return 2 * static_cast<double>(m * n) * static_cast<double>(k); }

  Workload workload(Device device) const {
    Workload made =
        of_kernels(device, [a = operand(0, device), b = operand(1, device)] { matmul(a, b); });
    made.flops = flops();
    return made;
  }
};

void add_product(const std::string& name, const Sizes& sizes) {
  const Product product{sizes[0], sizes[1], sizes[2], name.substr(name.size() - 2)};
  add(name + "/eigen", [=] {
    return Workload{
        eigen_product(product.operand(0, Device::cpu()), product.operand(1, Device::cpu())),
        product.flops()};
  });
  add_on_devices(
      name, [=](Device device) { return product.workload(device); }, {.cpu = name + "/eigen"},
      "gemm");
}

}  // namespace

std::vector<Family> gemm_families() {
  // In each list: large; layers over many rows, or their weight gradients; and skinny.
  return {
      {"gemm/<m>x<n>x<k>/nn",
       {{1024, 1024, 1024},
        {2048, 2048, 2048},
        {169343, 256, 256},
        {2708, 7, 256},
        {169343, 40, 256},
        {20, 3136, 2048}},
       add_product},
      {"gemm/<m>x<n>x<k>/nt",
       {{2048, 2048, 2048},
        {3840, 1024, 256},
        {2708, 16, 1433},
        {2708, 256, 7},
        {20, 2048, 3136},
        {1, 1024, 1024}},
       add_product},
      {"gemm/<m>x<n>x<k>/tn",
       {{2048, 2048, 2048}, {256, 256, 169343}, {256, 7, 2708}},
       add_product},
      {"gemm/<m>x<n>x<k>/tt", {}, add_product},
  };
}

}  // namespace bench
