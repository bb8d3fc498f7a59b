// Dense convolution on the CPU: chooses among implicit GEMM, Winograd and the depthwise method by a
// cost model.
#include <algorithm>

#include "cpu/conv/dense_methods.h"
#include "cpu/conv/lane_map.h"
#include "cpu/conv/outliers.h"
#include "reprise/kernels/detail/precision_support.h"

namespace reprise::detail {
namespace {

using cpu::DenseMethod;

const DenseMethod& method_for_shape(const ConvGeometry& geometry) {
  if (cpu::depthwise_method().serves(geometry)) return cpu::depthwise_method();
  const DenseMethod* best = &cpu::direct_method();
  for (const DenseMethod& method : cpu::winograd_methods()) {
    if (method.serves(geometry) && method.cycles(geometry) < best->cycles(geometry)) best = &method;
  }
  return *best;
}

/// Winograd's transforms add up the pixels of a tile, and count on them to cancel in the outputs
/// that do not see them. An outlier does not cancel, so its images take the direct method. The
/// depthwise weight gradient multiplies pixels by zeros, which an infinity would not survive.
const DenseMethod& method_for(const ConvGeometry& geometry, const In& x, const In& dy = {}) {
  const DenseMethod& fastest = method_for_shape(geometry);
  const DenseMethod& direct = cpu::direct_method();
  const auto is_unfit = [](const In& image) {
    return image.defined() && cpu::has_outliers(image.data(), image.numel());
  };
  const bool spreads =
      dy.defined() ? fastest.backward_spreads_outliers : fastest.forward_spreads_outliers;
  return spreads && (is_unfit(x) || is_unfit(dy)) ? direct : fastest;
}

ConvGeometry at_precision(ConvGeometry geometry, Precision precision) {
  geometry.allows_bf16 = rounds_to_bf16(precision);
  return geometry;
}

ConvGeometry geometry_of(const Conv& kernel) {
  return at_precision(
      detail::geometry_of(kernel.x.shape, kernel.y.shape, kernel.window, kernel.groups),
      kernel.precision);
}

ConvGeometry geometry_of(const ConvGradient& kernel) {
  const Shape& input = kernel.x.defined() ? kernel.x.shape : kernel.dx.shape;
  return at_precision(detail::geometry_of(input, kernel.dy.shape, kernel.window, kernel.groups),
                      kernel.precision);
}

Prepared prepare_pass(const ConvGeometry& geometry, ConvPass pass) {
  const DenseMethod& method = method_for_shape(geometry);
  Prepared prepared = method.prepare(geometry, pass);
  if (*prepared.variant == '\0') prepared.variant = method.name;
  prepared.scratch_bytes =
      std::max(prepared.scratch_bytes, cpu::direct_method().prepare(geometry, pass).scratch_bytes);
  return prepared;
}

}  // namespace

double cpu::dense_step_cycles(const ConvGeometry& geometry) {
  // The update reads a weight and its gradient from beyond L2, and writes the weight.
  constexpr double kUpdateCycles = 0.6;
  const ConvGeometry g = at_precision(geometry, precision());
  return 3 * method_for_shape(g).cycles(g) +
         kUpdateCycles * static_cast<double>(geometry.weights());
}

Prepared prepare(const Conv& kernel, CpuStream&) {
  return prepare_pass(geometry_of(kernel), ConvPass::forward);
}

void pack(const Conv& kernel, float* to) {
  const ConvGeometry geometry = geometry_of(kernel);
  method_for_shape(geometry).pack(geometry, kernel.weight.data(), to);
}

void run(const Conv& kernel, CpuStream& stream) {
  const ConvGeometry geometry = geometry_of(kernel);
  method_for(geometry, kernel.x).forward(geometry, kernel, {}, stream);
}

Prepared prepare(const FusedConv& kernel, CpuStream& stream) {
  return prepare(kernel.conv, stream);
}

void run(const FusedConv& kernel, CpuStream& stream) {
  const ConvGeometry geometry = geometry_of(kernel.conv);
  method_for(geometry, kernel.conv.x).forward(geometry, kernel.conv, cpu::Epilogue(kernel), stream);
}

Prepared prepare(const ConvGradient& kernel, CpuStream&) {
  return prepare_pass(geometry_of(kernel), ConvPass::backward);
}

void run(const ConvGradient& kernel, CpuStream& stream) {
  const ConvGeometry geometry = geometry_of(kernel);
  method_for(geometry, kernel.x, kernel.dy).backward(geometry, kernel, stream);
}

}  // namespace reprise::detail
