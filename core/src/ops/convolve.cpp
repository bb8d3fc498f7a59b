#include "ops/convolve.h"

#include <limits>

#include "context.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail {
namespace {

Shape input_shape(const ConvGeometry& g) { return {g.batch, g.in, g.height, g.width}; }
Shape output_shape(const ConvGeometry& g) {
  return {g.batch, g.out, g.out_height(), g.out_width()};
}
Shape filter_shape(const ConvGeometry& g) {
  return {g.out, g.in / g.groups, g.window.down.size, g.window.across.size};
}

/// The layout that the kernels of a device take.
Strides image_strides(const Shape& shape, Device device) {
  if (!device.is_cpu()) return contiguous_strides(shape);
  const Strides s = contiguous_strides({shape[1], shape[2], shape[3], shape[0]});
  return {s[3], s[0], s[1], s[2]};
}

Tensor new_image(const char* op, const Shape& shape, Device device) {
  return allocate(op, shape, image_strides(shape, device), DType::float32, device);
}

Tensor as_image(const char* op, const Tensor& x) {
  return with_strides(op, x, image_strides(x.shape(), x.device()));
}

Tensor as_filter(const Tensor& weight, const ConvGeometry& g) {
  return restride(contiguous(weight.detach()), filter_shape(g),
                  contiguous_strides(filter_shape(g)));
}

void require_small(const char* op, const Shape& shape, const char* role) {
  double count = 1;  // A product of integers could overflow.
  for (const std::int64_t size : shape) count *= static_cast<double>(size);
  if (count <= std::numeric_limits<std::int32_t>::max()) return;
  fail("{}: {} of shape {} has 2^31 elements or more. Use smaller batches or images.", op, role,
       shape);
}

Tensor bias_gradient(const Tensor& dz) {
  if (dz.device().is_cpu()) {
    const std::int64_t plane = dz.size(0) * dz.size(2) * dz.size(3);
    return sum(restride(dz, {dz.size(1), plane}, {plane, 1}), 1);
  }
  return sum(sum(fold(dz, 1, 2), 2), 0);
}

/// What a sparse kernel reads besides its values, on either device.
template <class Kernel>
Kernel with_entries(Kernel kernel, const Pruning& pruning, const ConvGeometry& g, ConvPass pass,
                    Device device) {
  if (device.is_cpu()) {
    kernel.schedule = pruning.schedule(g, pass);
  } else {
    kernel.pattern = pruning.pattern(device);
  }
  kernel.window = g.window;
  kernel.precision = precision();
  return kernel;
}

struct Backward {
  const char* op;
  ConvGeometry g;
  Shape weight_shape;
  std::shared_ptr<const Pruning> packing;
  Tensor x, weight;  // Each is saved only if the other's gradient is wanted.
  FusedActivation fused;

  void operator()(const Tensor& dy, InputGradients& gradients) const {
    const Tensor dz = as_image(op, fused.backward(op, as_image(op, dy)));
    const Device device = dz.device();
    if (gradients.wanted(2)) gradients[2] = bias_gradient(dz);
    const bool is_sparse = packing != nullptr;
    const bool keeps_packed = is_sparse && !context.wants_dense_gradients;
    Tensor dx;
    if (gradients.wanted(0)) gradients[0] = dx = new_image(op, input_shape(g), device);
    Tensor dvalues;
    Tensor dweight;
    if (gradients.wanted(1)) {
      gradients[1] = allocate(op, keeps_packed ? Shape{packing->entries()} : weight_shape,
                              DType::float32, device);
      (keeps_packed ? dvalues : dweight) = keeps_packed ? gradients[1] : as_filter(gradients[1], g);
    }

    if (dz.numel() == 0 || input_shape(g).product() == 0) {
      for (const Tensor& gradient : {dx, dvalues, dweight}) {
        if (gradient.defined()) copy_into(op, gradient, 0);
      }
      return;
    }
    const Tensor none;
    if (is_sparse && (dx.defined() || dvalues.defined())) {
      launch(op, with_entries(SparseConvGradient{dx, dvalues, dz, keeps_packed ? x : none, weight},
                              *packing, g, ConvPass::backward, device));
    }
    if (dweight.defined() || (!is_sparse && dx.defined())) {
      launch(op, ConvGradient{is_sparse ? none : dx, dweight, dz, x, is_sparse ? none : weight,
                              g.window, g.groups, precision()});
    }
  }
};

}  // namespace

Tensor convolve(const char* op, const Tensor& input, const Filter& filter, const Tensor& bias,
                const ConvGeometry& g, Activation activation) {
  require_small(op, input.shape(), "the input");
  require_small(op, output_shape(g), "the result");
  require_small(op, filter.shape, "the weight");
  filter.note(g);
  // The sparse kernels have one group, and `to_sparse` packs nothing that it has seen with more.
  const std::shared_ptr<const Pruning> packing = g.groups == 1 ? filter.packing : nullptr;
  const Tensor weight =
      packing != nullptr
          ? filter.values.detach()
          : as_filter(filter.packing ? filter.packing->masked(filter.values) : filter.values, g);
  const Tensor x = as_image(op, input);
  const Tensor offsets = detail::plain(bias);
  Tensor y = new_image(op, output_shape(g), x.device());
  if (x.numel() == 0 || y.numel() == 0) {
    const Tensor zero = zeros({}, {.device = x.device()});
    copy_into(
        op, y,
        activate(bias.defined() ? restride(offsets, {g.out, 1, 1}, {1, 1, 1}) : zero, activation));
  } else if (packing != nullptr) {
    launch(op, with_entries(SparseConv{y, x, weight, offsets, {}, {}, {}, activation}, *packing, g,
                            ConvPass::forward, x.device()));
  } else {
    launch(op, Conv{y, x, weight, offsets, g.window, g.groups, activation, precision()});
  }
  return with_gradient(op, y, {input, filter.values, bias},
                       Backward{op,
                                g,
                                filter.shape,
                                packing,
                                filter.values.requires_grad() ? x : Tensor(),
                                input.requires_grad() ? weight : Tensor(),
                                {activation, y}});
}

const char* tuned_kernel(const Cell& cell, const ConvGeometry& g) {
  const Device device = cell.value.device();
  const Tensor x = zeros(input_shape(g), {.device = device});
  const Tensor y = new_image("to_sparse", output_shape(g), device);
  kernels::CudaStream stream = cuda::compute_stream(device.index());
  stream.op = "to_sparse";
  return KernelOf<SparseConv>(with_entries(SparseConv{y, x, cell.value}, *pruning_of(cell), g,
                                           ConvPass::forward, device))
      .prepare_on(stream)
      .variant;
}

}  // namespace reprise::detail
