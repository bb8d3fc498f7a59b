// Chooses among the dense methods.
#include "cpu/conv/dense_methods.h"
#include "cpu/conv/lane_map.h"

namespace reprise::detail {
namespace {

using cpu::DenseMethod;

const DenseMethod& method_for(const ConvGeometry& geometry) {
  const DenseMethod* best = &cpu::direct_method();
  for (const DenseMethod& method : cpu::winograd_methods()) {
    if (method.serves(geometry) && method.cycles(geometry) < best->cycles(geometry)) best = &method;
  }
  return *best;
}

ConvGeometry geometry_of(const Conv& kernel) {
  return detail::geometry_of(kernel.x.shape, kernel.y.shape, kernel.window, kernel.groups);
}

ConvGeometry geometry_of(const ConvGradient& kernel) {
  return detail::geometry_of(kernel.x.defined() ? kernel.x.shape : kernel.dx.shape, kernel.dy.shape,
                             kernel.window, kernel.groups);
}

Prepared prepare_pass(const ConvGeometry& geometry, ConvPass pass) {
  const DenseMethod& method = method_for(geometry);
  return {.scratch_bytes = method.scratch_floats(geometry, pass) * sizeof(float),
          .variant = method.name};
}

}  // namespace

double cpu::dense_step_cycles(const ConvGeometry& geometry) {
  // The update reads a weight and its gradient from beyond L2, and writes the weight.
  constexpr double kUpdateCycles = 0.6;
  return 3 * method_for(geometry).cycles(geometry) +
         kUpdateCycles * static_cast<double>(geometry.weights());
}

Prepared prepare(const Conv& kernel, CpuStream&) {
  return prepare_pass(geometry_of(kernel), ConvPass::forward);
}

void run(const Conv& kernel, CpuStream& stream) {
  const ConvGeometry geometry = geometry_of(kernel);
  method_for(geometry).forward(geometry, kernel, static_cast<float*>(stream.scratch));
}

Prepared prepare(const ConvGradient& kernel, CpuStream&) {
  return prepare_pass(geometry_of(kernel), ConvPass::backward);
}

void run(const ConvGradient& kernel, CpuStream& stream) {
  const ConvGeometry geometry = geometry_of(kernel);
  method_for(geometry).backward(geometry, kernel, static_cast<float*>(stream.scratch));
}

}  // namespace reprise::detail
