// Kernels that pass over their data once, on a matrix that fits the caches and on one that does
// not.
#include <functional>
#include <memory>

#include "kernels/eigen_baseline.h"
#include "kernels/kernels.h"

namespace bench {
namespace {

using namespace reprise;
using Ops = std::function<void()>;

struct Streaming {
  const char* name;
  int passes;  ///< Over as many floats as x has, reads and writes together.
  Ops (*make)(const Tensor& x);
};

Ops adam_update(const Tensor& x) {
  const auto weight = std::make_shared<Parameter>(x);
  Gradients gradients;
  gradients.set(*weight, x);
  return [gradients, adam = std::make_shared<nn::Adam>(*weight)] { adam->update(gradients); };
}

Tensor random_rows(const Tensor& x) { return randint(x.size(0), 0, x.size(0), {x.device()}); }

constexpr Streaming kKernels[] = {
    {"add", 3, [](const Tensor& x) -> Ops { return [x, y = clone(x)] { x + y; }; }},
    {"add_bias", 2, [](const Tensor& x) -> Ops { return [x, bias = clone(x[0])] { x + bias; }; }},
    {"exp", 2, [](const Tensor& x) -> Ops { return [x] { exp(x); }; }},
    {"tanh", 2, [](const Tensor& x) -> Ops { return [x] { tanh(x); }; }},
    {"gelu", 2, [](const Tensor& x) -> Ops { return [x] { gelu(x); }; }},
    {"transpose", 2, [](const Tensor& x) -> Ops { return [x] { contiguous(transpose(x)); }; }},
    {"dropout", 2, [](const Tensor& x) -> Ops { return [x] { dropout(x, 0.5); }; }},
    {"randn", 1, [](const Tensor& x) -> Ops { return [x] { randn(x.shape(), {x.device()}); }; }},
    {"sum_rows", 1, [](const Tensor& x) -> Ops { return [x] { sum(x, 1); }; }},
    {"sum_columns", 1, [](const Tensor& x) -> Ops { return [x] { sum(x, 0); }; }},
    {"argmax", 1, [](const Tensor& x) -> Ops { return [x] { argmax(x, 1); }; }},
    {"softmax", 2, [](const Tensor& x) -> Ops { return [x] { softmax(x); }; }},
    {"cumsum", 2, [](const Tensor& x) -> Ops { return [x] { cumsum(x, 1); }; }},
    {"index_select", 2,
     [](const Tensor& x) -> Ops {
       return [x, rows = random_rows(x)] { index_select(x, 0, rows); };
     }},
    {"scatter", 2,
     [](const Tensor& x) -> Ops {
       return [x, rows = random_rows(x)] { scatter(x, 0, rows, x.size(0)); };
     }},
    {"sort", 4, [](const Tensor& x) -> Ops { return [x] { sort(x); }; }},
    {"adam", 7, adam_update},
};

void add_kernel(const Streaming& kernel, const std::string& name, const Sizes& sizes) {
  const Shape shape{sizes[0], sizes[1]};
  const double bytes = 4.0 * kernel.passes * static_cast<double>(shape.product());
  const EigenPass pass = eigen_pass(kernel.name);
  add(name + "/eigen", [=] { return Workload{.run = pass(randn(shape)), .bytes = bytes}; });
  const auto make = [=](Device device) {
    Workload workload = of_kernels(device, kernel.make(randn(shape, {device})));
    workload.bytes = bytes;
    return workload;
  };
  add_on_devices(name, make, {.cpu = name + "/eigen"});
}

}  // namespace

std::vector<Family> streaming_families() {
  std::vector<Family> families;
  for (const Streaming& kernel : kKernels) {
    families.push_back({std::string(kernel.name) + "/<rows>x<columns>",
                        {{256, 256}, {65'536, 256}},
                        [&kernel](const std::string& name, const Sizes& sizes) {
                          add_kernel(kernel, name, sizes);
                        }});
  }
  return families;
}

}  // namespace bench
