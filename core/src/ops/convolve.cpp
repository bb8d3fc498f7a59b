#include "ops/convolve.h"

#include <limits>
#include <string_view>
#include <utility>

#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "tensor/context.h"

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
  if (!device.is_cpu()) return channels_last_strides(shape);
  const Strides s = contiguous_strides({shape[1], shape[2], shape[3], shape[0]});
  return {s[3], s[0], s[1], s[2]};
}

Tensor new_image(const char* op, const Shape& shape, Device device) {
  return allocate(op, shape, image_strides(shape, device), DType::float32, device);
}

Tensor as_image(const char* op, const Tensor& x) {
  return with_strides(op, x, image_strides(x.shape(), x.device()));
}

Strides filter_strides(const ConvGeometry& g, Device device) {
  const Shape shape = filter_shape(g);
  return device.is_cpu() ? contiguous_strides(shape) : channels_last_strides(shape);
}

Tensor new_filter(const char* op, const ConvGeometry& g, Device device) {
  return allocate(op, filter_shape(g), filter_strides(g, device), DType::float32, device);
}

Tensor as_filter(const char* op, const Tensor& weight, const ConvGeometry& g) {
  return with_strides(op, reshape(weight.detach(), filter_shape(g)),
                      filter_strides(g, weight.device()));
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
  const Shape by_position{dz.size(0) * dz.size(2) * dz.size(3), dz.size(1)};
  return sum(restride(dz, by_position, contiguous_strides(by_position)), 0);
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

/// Which candidate a GPU's tuner picks for a sparse layer, by its shapes and its pattern.
const char* tuned_kernel(const char* op, const Tensor& x, const Tensor& y, const Tensor& values,
                         const Pruning& pruning, const ConvGeometry& g) {
  kernels::CudaStream stream = cuda::compute_stream(x.device().index());
  stream.op = op;
  return KernelOf<SparseConv>(with_entries(SparseConv{.y = y, .x = x, .values = values}, pruning, g,
                                           ConvPass::forward, x.device()))
      .prepare_on(stream)
      .variant;
}

struct Backward {
  const char* op;
  ConvGeometry g;
  Shape weight_shape;
  std::shared_ptr<const Pruning> packing;
  bool is_sparse;    // If not, `weight` is dense even for a packed parameter.
  Tensor x, weight;  // Each is saved only if the other's gradient is wanted.
  FusedActivation fused;

  void operator()(const Tensor& dy, InputGradients& gradients) const {
    const Tensor dz = as_image(op, fused.backward(op, as_image(op, dy)));
    const Device device = dz.device();
    if (gradients.wanted(2)) gradients[2] = bias_gradient(dz);
    const bool keeps_packed = packing != nullptr && !context.wants_dense_gradients;
    Tensor dx;
    Tensor dvalues;
    Tensor dfilter;
    if (gradients.wanted(0)) gradients[0] = dx = new_image(op, input_shape(g), device);
    if (gradients.wanted(1) && keeps_packed) {
      gradients[1] = dvalues = allocate(op, packing->entries(), DType::float32, device);
    }
    if (gradients.wanted(1) && !(keeps_packed && is_sparse)) dfilter = new_filter(op, g, device);

    if (dz.numel() == 0 || input_shape(g).product() == 0) {
      for (const Tensor& gradient : {dx, dvalues, dfilter}) {
        if (gradient.defined()) copy_into(op, gradient, 0);
      }
    } else if (is_sparse) {
      launch_sparse(dx, dvalues, dz);
      launch_dense({}, dfilter, dz);
    } else {
      launch_dense(dx, dfilter, dz);
      if (dvalues.defined()) launch(op, PickEntries{dvalues, dfilter, packing->pattern(device)});
    }
    if (dfilter.defined() && !keeps_packed)
      gradients[1] = reshape(contiguous(dfilter), weight_shape);
  }

  /// A GPU gets a launch for each gradient: they are tuned apart, and may run side by side.
  static void launch_parts(const Tensor& dx, const Tensor& dweight, const auto& launch_part) {
    if (dx.defined() && dweight.defined() && dx.device().is_cuda()) {
      launch_part(dx, Tensor());
      launch_part(Tensor(), dweight);
    } else if (dx.defined() || dweight.defined()) {
      launch_part(dx, dweight);
    }
  }

  static Tensor given_with(const Tensor& gradient, const Tensor& operand) {
    return gradient.defined() ? operand : Tensor();
  }

  void launch_dense(const Tensor& dx, const Tensor& dfilter, const Tensor& dz) const {
    launch_parts(dx, dfilter, [&](const Tensor& of_x, const Tensor& of_filter) {
      launch(op, ConvGradient{of_x, of_filter, dz, given_with(of_filter, x),
                              given_with(of_x, weight), g.window, g.groups, precision()});
    });
  }

  void launch_sparse(const Tensor& dx, const Tensor& dvalues, const Tensor& dz) const {
    launch_parts(dx, dvalues, [&](const Tensor& of_x, const Tensor& of_values) {
      const SparseConvGradient kernel{of_x, of_values, dz, given_with(of_values, x),
                                      given_with(of_x, weight)};
      launch(op, with_entries(kernel, *packing, g, ConvPass::backward, dz.device()));
    });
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
  const Tensor x = as_image(op, input);
  const Tensor offsets = detail::plain(bias);
  Tensor y = new_image(op, output_shape(g), x.device());
  const bool is_empty = x.numel() == 0 || y.numel() == 0;
  Tensor weight = filter.values.detach();
  // Where a GPU's dense routine wins, the filter is filled in once for all passes.
  const bool is_sparse =
      packing != nullptr &&
      (is_empty || x.device().is_cpu() || weight.device() != x.device() ||
       tuned_kernel(op, x, y, weight, *packing, g) != std::string_view(kMaskedConv));
  if (packing == nullptr) {
    weight = as_filter(op, filter.packing ? filter.packing->masked(weight) : weight, g);
  } else if (!is_sparse) {
    const Tensor values = std::exchange(weight, new_filter(op, g, x.device()));
    launch(op, SpreadEntries{weight, values, packing->pattern(x.device())});
  }
  if (is_empty) {
    const Tensor zero = zeros({}, {.device = x.device()});
    copy_into(
        op, y,
        activate(bias.defined() ? restride(offsets, {g.out, 1, 1}, {1, 1, 1}) : zero, activation));
  } else if (is_sparse) {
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
                                is_sparse,
                                filter.values.requires_grad() ? x : Tensor(),
                                input.requires_grad() ? weight : Tensor(),
                                {activation, y}});
}

const char* tuned_kernel(const Cell& cell, const ConvGeometry& g) {
  const Device device = cell.value.device();
  constexpr const char* kOp = "to_sparse";
  return tuned_kernel(kOp, new_image(kOp, input_shape(g), device),
                      new_image(kOp, output_shape(g), device), cell.value, *pruning_of(cell), g);
}

}  // namespace reprise::detail
