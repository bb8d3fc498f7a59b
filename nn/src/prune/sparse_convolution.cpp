// The convolution, or the linear layer, of a packed parameter: on its kept weights alone where a
// sparse kernel can run and wins, and otherwise through a dense filter that is filled in for it.
#include <string_view>

#include "prune/pruning.h"
#include "reprise/core/detail/convolution.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail {
namespace {

/// Adds what a sparse kernel reads besides its values, on either device.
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

const char* tuned_for(const char* op, const Tensor& x, const Tensor& y, const Tensor& values,
                      const Pruning& pruning, const ConvGeometry& g) {
  kernels::CudaStream stream = cuda::compute_stream(x.device().index());
  stream.op = op;
  return KernelOf<SparseConv>(with_entries(SparseConv{.y = y, .x = x, .values = values}, pruning, g,
                                           ConvPass::forward, x.device()))
      .prepare_on(stream)
      .variant;
}

/// `Pruning::expanded`, with a gradient.
Tensor expand_weight(const char* op, const Tensor& values, const Pruning& pruning) {
  return with_gradient(op, pruning.expanded(values), {values},
                       [form = pruning.shared()](const Tensor& dy, InputGradients& dx) {
                         dx[0] = wants_dense_gradients() ? dy : form->packed(dy);
                       });
}

/// Like `expand_weight`, but in one launch each way, straight into a GPU's layout for filters.
Tensor spread_filter(const char* op, const Tensor& values, const Pruning& pruning,
                     const ConvGeometry& g) {
  const Tensor filter = new_filter(op, g, values.device());
  launch(op, SpreadEntries{filter, values.detach(), pruning.pattern(values.device())});
  const auto gradient = [op, g, form = pruning.shared()](const Tensor& dy, InputGradients& dx) {
    if (wants_dense_gradients()) {
      dx[0] = reshape(contiguous(dy), form->shape());
      return;
    }
    dx[0] = allocate(op, form->entries(), DType::float32, dy.device());
    launch(op, PickEntries{dx[0], as_filter(op, dy, g), form->pattern(dy.device())});
  };
  return with_gradient(op, filter, {values}, gradient);
}

struct SparseConvBackward {
  const char* op;
  ConvGeometry g;
  std::shared_ptr<const Pruning> pruning;
  Tensor x, values;  // Each is saved only if the other's gradient is wanted.
  FusedActivation fused;

  void operator()(const Tensor& dy, InputGradients& d) const {
    const Device device = dy.device();
    ConvBackward pass{
        .dz = as_image(op, fused.backward(op, as_image(op, dy))), .x = x, .weight = values};
    if (d.wanted(2)) d[2] = bias_gradient(pass.dz);
    if (d.wanted(0)) d[0] = pass.dx = new_image(op, input_shape(g), device);
    if (d.wanted(1) && !wants_dense_gradients()) {
      d[1] = pass.dweight = allocate(op, pruning->entries(), DType::float32, device);
    }
    pass.in_parts([&](const ConvBackward& part) {
      const SparseConvGradient kernel{.dx = part.dx,
                                      .dvalues = part.dweight,
                                      .dy = part.dz,
                                      .x = part.x,
                                      .values = part.weight};
      launch(op, with_entries(kernel, *pruning, g, ConvPass::backward, device));
    });
    if (d.wanted(1) && wants_dense_gradients()) {
      const Tensor dfilter = new_filter(op, g, device);
      launch_dense_backward(op, {.dweight = dfilter, .dz = pass.dz, .x = x}, g);
      d[1] = reshape(contiguous(dfilter), pruning->shape());
    }
  }
};

}  // namespace

Tensor Pruning::convolve(const char* op, const Tensor& images, const Tensor& values,
                         const Tensor& bias, const ConvGeometry& g, Activation activation) const {
  require_small_convolution(op, g, shape());
  const Device device = images.device();
  // The sparse kernels have at least one element, and on a GPU one group.
  if ((g.groups > 1 && device.is_cuda()) || images.numel() == 0 || output_shape(g).product() == 0) {
    return detail::convolve(op, images, expand_weight(op, values, *this), bias, g, activation);
  }
  const Tensor x = as_image(op, images);
  const Tensor kept = values.detach();
  const Tensor y = new_image(op, output_shape(g), device);
  if (device.is_cuda() && kept.device() == device &&
      tuned_for(op, x, y, kept, *this, g) == std::string_view(kMaskedConv)) {
    // Copied into its layout once, x must still pass its gradient on to the images.
    const Tensor input =
        with_gradient(op, x, {images}, [](const Tensor& dy, InputGradients& dx) { dx[0] = dy; });
    return detail::convolve(op, input, spread_filter(op, values, *this, g), bias, g, activation);
  }
  const Tensor plain_bias = plain(bias);
  const SparseConv kernel{
      .y = y, .x = x, .values = kept, .bias = plain_bias, .activation = activation};
  launch(op, with_entries(kernel, *this, g, ConvPass::forward, device));
  return with_gradient(op, y, {images, values, bias},
                       SparseConvBackward{.op = op,
                                          .g = g,
                                          .pruning = shared(),
                                          .x = values.requires_grad() ? x : Tensor(),
                                          .values = images.requires_grad() ? kept : Tensor(),
                                          .fused = {activation, y}});
}

const char* tuned_kernel(const Cell& cell, const ConvGeometry& g) {
  const Device device = cell.value.device();
  const char* op = "to_sparse";
  return tuned_for(op, new_image(op, input_shape(g), device),
                   new_image(op, output_shape(g), device), cell.value, *pruning_of(cell), g);
}

}  // namespace reprise::detail
