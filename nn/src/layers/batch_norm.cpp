// Batch normalisation: the op with its gradient, and the layers that keep running statistics.
#include "reprise/nn/batch_norm.h"

#include "ops/channel_layout.h"
#include "ops/standardize.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/layer_error.h"
#include "reprise/core/launch.h"
#include "reprise/core/modes.h"
#include "reprise/core/recompute.h"
#include "reprise/kernels/detail/batch_norm.h"
#include "reprise/kernels/detail/precision_support.h"

namespace reprise {
namespace {

using detail::fail;

constexpr const char* kBatchNorm = "batch_norm";

/// The places of the differentiable operands.
enum Place : std::uint8_t { of_x, of_weight, of_bias, of_residual };

/// The layout in which the op works: that of x, if it has no gaps.
class Layout {
 public:
  /// Padding is the end of the memory only if the rows are outermost.
  Layout(const Tensor& x, bool is_padded)
      : shape_(x.shape()),
        strides_(is_padded ? detail::contiguous_strides(shape_) : detail::dense_strides(x)),
        device_(x.device()) {
    const std::int64_t channels = shape_[1];
    const std::int64_t values = x.numel() / channels;
    const std::int64_t inner =
        std::max<std::int64_t>(channels == 1 && !is_padded ? values : strides_[1], 1);
    folded_ = {values / inner, channels, inner};
  }

  Tensor allocate() const {
    return detail::allocate(kBatchNorm, shape_, strides_, DType::float32, device_);
  }
  Tensor allocate_channels() const {
    return detail::allocate(kBatchNorm, shape_[1], DType::float32, device_);
  }
  Tensor adopt(const Tensor& x) const {
    return x.defined() ? detail::with_strides(kBatchNorm, x, strides_) : x;
  }
  /// A view of x as [outer, channels, inner].
  Tensor fold(const Tensor& x) const {
    return x.defined() ? detail::restride(x, folded_, detail::contiguous_strides(folded_)) : x;
  }
  Tensor unfold(const Tensor& x) const { return detail::restride(x, shape_, strides_); }

 private:
  Shape shape_;
  Strides strides_;
  Device device_;
  Shape folded_;
};

struct Saved {
  Layout layout;
  Tensor x, weight, bias, valid_rows;
  Activation activation;
  bool given_statistics;
  bool rounds;
  double eps;
  Tensor mean = layout.allocate_channels(), scale = layout.allocate_channels();
  Tensor y = {};

  detail::BatchNormLayer layer() const { return {x, weight, bias, valid_rows, activation, rounds}; }
};

/// The op in plain ops, as far as gradients can tell.
Tensor composed(const Saved& saved, const InputGradients& dx) {
  using detail::along_axis;
  const Tensor x = detail::attached_input(dx, of_x, saved.layout.unfold(saved.x));
  Dims others{0};
  for (int axis = 2; axis < x.rank(); ++axis) others.push_back(axis);
  Tensor is_valid;
  if (saved.valid_rows.defined()) {
    is_valid =
        along_axis(arange(x.size(0), {.device = x.device()}) < flatten(saved.valid_rows), 0, x);
  }
  Tensor y;
  if (saved.given_statistics) {
    y = (x - along_axis(saved.mean, 1, x)) * along_axis(saved.scale, 1, x);
  } else if (is_valid.defined()) {
    const Tensor share = clamp_min(mean(is_valid), std::numeric_limits<float>::min());
    const auto average = [&](const Tensor& terms) {
      return mean(where(is_valid, terms, 0), others, {.keepdim = true}) / share;
    };
    const Tensor centred = where(is_valid, x - average(x), 0);
    y = centred * rsqrt(average(square(centred)) + saved.eps);
  } else {
    y = detail::standardized(x, others, saved.eps);
  }
  y = detail::scaled_and_shifted(y, 1, detail::attached_input(dx, of_weight, saved.weight),
                                 detail::attached_input(dx, of_bias, saved.bias));
  if (dx.wanted(of_residual)) y = y + detail::attached_addend(dx, of_residual, x.device());
  y = saved.y.defined() ? where(saved.layout.unfold(saved.y) > 0, y, 0)
                        : detail::activate(y, saved.activation);
  return is_valid.defined() ? where(is_valid, y, 0) : y;
}

void differentiate(const Saved& saved, const Tensor& incoming, InputGradients& dx) {
  if (is_grad_enabled()) return detail::delegate(dx, {composed(saved, dx)});
  const Layout& layout = saved.layout;
  const bool was_expendable = detail::is_expendable(incoming);
  const Tensor dy = layout.adopt(incoming);
  // Writing over dy spares a tensor, and finds its memory in cache.
  const Tensor spare = was_expendable || detail::is_expendable(dy) ? dy : Tensor();
  for (const Place place : {of_residual, of_x}) {
    const bool takes_spare = spare.defined() && (place == of_residual || !dx.wanted(of_residual));
    if (dx.wanted(place)) dx[place] = takes_spare ? spare : layout.allocate();
  }
  for (const Place place : {of_weight, of_bias}) {
    if (dx.wanted(place)) dx[place] = layout.allocate_channels();
  }
  launch(kBatchNorm, detail::BatchNormGradient{.dx = layout.fold(dx[of_x]),
                                               .dweight = dx[of_weight],
                                               .dbias = dx[of_bias],
                                               .dresidual = layout.fold(dx[of_residual]),
                                               .dy = layout.fold(dy),
                                               .layer = saved.layer(),
                                               .y = saved.y,
                                               .mean = saved.mean,
                                               .scale = saved.scale,
                                               .given_statistics = saved.given_statistics});
}

void check_numbers(const char* op, double eps, double momentum) {
  if (!(eps >= 0)) fail("{}: eps is {}, but must be at least 0.", op, eps);
  const bool is_fraction = momentum >= 0 && momentum <= 1;
  if (!is_fraction) fail("{}: the momentum is {}, but must be from 0 to 1.", op, momentum);
}

void check(const Tensor& x, const BatchNormOperands& operands) {
  detail::require_channels(kBatchNorm, x);
  check_numbers(kBatchNorm, operands.eps, operands.momentum);
  if (operands.running_mean.defined() != operands.running_var.defined()) {
    fail("{}: give both the running mean and the running variance, or neither.", kBatchNorm);
  }
  if (operands.residual.defined()) {
    detail::require_float(kBatchNorm, operands.residual, "the residual");
    detail::require_shape(kBatchNorm, operands.residual, x.shape(), "the residual");
  }
  if (const Tensor& count = operands.valid_rows; count.defined()) {
    detail::require_indices(kBatchNorm, count, "valid_rows");
    if (count.numel() != 1)
      fail("{}: valid_rows must be one number, not {}.", kBatchNorm, count.shape());
  }
  if (const Tensor& batches = operands.num_batches_tracked; batches.defined()) {
    detail::require_type(kBatchNorm, batches, DType::int64, "num_batches_tracked");
    detail::require_shape(kBatchNorm, batches, Shape{}, "num_batches_tracked");
  }
}

}  // namespace

Tensor batch_norm(const Tensor& x, const BatchNormOperands& operands) {
  if (detail::is_bf16(x)) return batch_norm(x.to(DType::float32), operands);
  check(x, operands);
  const Tensor mean = detail::per_channel(kBatchNorm, operands.running_mean, x, "the running mean");
  const Tensor variance =
      detail::per_channel(kBatchNorm, operands.running_var, x, "the running variance");
  const bool given = mean.defined() && !detail::trains(kBatchNorm);
  const bool updates = mean.defined() && !given && !detail::is_recomputing();
  if (!given && x.numel() == x.shape()[1]) {
    fail(
        "{}: the input {} has one value for each channel, which has no variance to train on. Use a "
        "larger batch, drop a short last one, or evaluate under EvalMode.",
        kBatchNorm, x.shape());
  }
  if (updates && !(operands.running_mean.is_contiguous() && operands.running_var.is_contiguous())) {
    fail("{}: the running statistics are updated in place, so they must be contiguous.",
         kBatchNorm);
  }

  const Layout layout(x, operands.valid_rows.defined());
  Saved saved{.layout = layout,
              .x = layout.fold(layout.adopt(x)),
              .weight = detail::per_channel(kBatchNorm, operands.weight, x, "the weight"),
              .bias = detail::per_channel(kBatchNorm, operands.bias, x, "the bias"),
              .valid_rows = operands.valid_rows,
              .activation = operands.activation,
              .given_statistics = given,
              // Images come from convolutions and go to them, which round as well.
              .rounds = x.rank() > 2 && detail::narrows_activations(precision(), x.device()),
              .eps = operands.eps};
  const Tensor residual = layout.fold(layout.adopt(operands.residual));
  const Tensor y = layout.allocate();
  const Tensor none;
  launch(kBatchNorm, detail::BatchNorm{.y = layout.fold(y),
                                       .mean = saved.mean,
                                       .scale = saved.scale,
                                       .layer = saved.layer(),
                                       .residual = residual,
                                       .given_mean = given ? mean : none,
                                       .given_variance = given ? variance : none,
                                       .running_mean = updates ? mean : none,
                                       .running_variance = updates ? variance : none,
                                       .batches = updates ? operands.num_batches_tracked : none,
                                       .momentum = static_cast<float>(operands.momentum),
                                       .eps = static_cast<float>(operands.eps)});
  if (residual.defined() && operands.activation != Activation::none) saved.y = layout.fold(y);
  return with_differentiable_gradient(
      kBatchNorm, y, {x, operands.weight, operands.bias, operands.residual},
      [saved = std::move(saved)](const Tensor& dy, InputGradients& dx) {
        differentiate(saved, dy, dx);
      });
}

namespace detail {

BatchNormBase::BatchNormBase(const char* name, std::int64_t num_features,
                             const nn::BatchNormOptions& options)
    : num_features_(num_features), options_(options) {
  if (num_features < 1)
    fail("{}: there are {} features, but must be at least 1.", name, num_features);
  check_numbers(name, options.eps, options.momentum);
  if (options.affine) {
    weight = Parameter(ones(num_features));
    bias = Parameter(zeros(num_features));
  }
  if (options.track_running_stats) {
    running_mean = Buffer(zeros(num_features));
    running_var = Buffer(ones(num_features));
    num_batches_tracked = Buffer(zeros({}, {.dtype = DType::int64}));
  }
}

void BatchNormBase::set_frozen_statistics(bool frozen) {
  if (frozen == frozen_statistics_) return;
  if (!running_mean.defined()) {
    fail("set_frozen_statistics: the layer has no running statistics. Set track_running_stats.");
  }
  frozen_statistics_ = frozen;
  ++TensorAccess::cell(running_mean)->revision;
}

Tensor BatchNormBase::normalize(const Tensor& x, const nn::BatchNormInputs& inputs) const {
  if (x.shape()[1] != num_features_) {
    fail("{}: the input {} has {} channels, but the layer has {}.", kBatchNorm, x.shape(),
         x.shape()[1], num_features_);
  }
  const UseMode mode(frozen_statistics_ ? Mode::evaluation : current_mode());
  return batch_norm(x, {.weight = weight,
                        .bias = bias,
                        .running_mean = running_mean,
                        .running_var = running_var,
                        .num_batches_tracked = num_batches_tracked,
                        .residual = inputs.residual,
                        .valid_rows = inputs.valid_rows,
                        .eps = options_.eps,
                        .momentum = options_.momentum,
                        .activation = options_.activation});
}

}  // namespace detail

namespace nn {

BatchNorm1d::BatchNorm1d(std::int64_t num_features, const BatchNormOptions& options)
    : BatchNormBase("BatchNorm1d", num_features, options) {}

Tensor BatchNorm1d::operator()(const Tensor& x, const BatchNormInputs& inputs) const try {
  if (x.rank() != 2 && x.rank() != 3) {
    fail("BatchNorm1d: the input is {}, but must be [N, C] or [N, C, L].", x.shape());
  }
  return normalize(x, inputs);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

BatchNorm2d::BatchNorm2d(std::int64_t num_features, const BatchNormOptions& options)
    : BatchNormBase("BatchNorm2d", num_features, options) {}

Tensor BatchNorm2d::operator()(const Tensor& x, const BatchNormInputs& inputs) const try {
  if (x.rank() != 4) fail("BatchNorm2d: the input is {}, but must be [N, C, H, W].", x.shape());
  return normalize(x, inputs);
} catch (const Error&) {
  detail::rethrow_in_layer(*this);
}

}  // namespace nn
}  // namespace reprise
