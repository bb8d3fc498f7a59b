// Sparse convolution by way of other jobs, each of which has the tuner choose its own kernel.
#include "cuda/composite.h"
#include "cuda/conv/candidates.h"
#include "cuda/views.h"
#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail::cuda {
namespace {

template <class Kernel>
Routine<Kernel> compose(const Kernel& shaped_like, const CudaStream& first_stream,
                        void (*steps)(const Kernel&, Composite&)) {
  const Composite::Survey survey =
      Composite::survey(shaped_like.pattern.columns, first_stream,
                        [&](Composite& composite) { steps(shaped_like, composite); });
  return {survey.kernel_bytes + survey.temporary_bytes,
          [=](const Kernel& kernel, CudaStream& stream) {
            Composite composite(survey, kernel.pattern.columns, stream);
            steps(kernel, composite);
          }};
}

bool is_pointwise(const Window& window) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.padding == 0;
  };
  return is_plain(window.down) && is_plain(window.across);
}

// A pointwise filter is a sparse matrix, which multiplies images laid out as [channels, the rest].

Shape by_channel(const Shape& images) { return {images[1], images.product() / images[1]}; }

/// `matrix` as it lines up with the images.
View as_images(const View& matrix, const Shape& images) {
  return permuted(reshaped(matrix, {images[1], images[0], images[2], images[3]}), {1, 0, 2, 3});
}

void copy(const View& to, const View& from, const Composite& composite) {
  composite.enqueue([&](CudaStream stream) {
    run(Elementwise{.function = fn::id<fn::Cast<float, float>>, .y = {to}, .x = {In{from}}},
        stream);
  });
}

View matrix_of(const View& images, Composite& composite) {
  const View matrix = composite.temporary(by_channel(images.shape));
  copy(as_images(matrix, images.shape), images, composite);
  return matrix;
}

void multiply_sparse(const SparseConv& kernel, Composite& composite) {
  const View x = matrix_of(kernel.x, composite);
  const View y = composite.temporary(by_channel(kernel.y.shape));
  composite.launch(Spmm{.y = {y},
                        .offsets = kernel.pattern.offsets,
                        .columns = kernel.pattern.columns,
                        .values = kernel.values,
                        .x = {x},
                        .may_repeat = false});
  copy(kernel.y, as_images(y, kernel.y.shape), composite);
  composite.enqueue([&](const CudaStream& stream) {
    finish_channels(kernel.y, kernel.bias, kernel.activation, stream);
  });
}

void multiply_sparse(const SparseConvGradient& kernel, Composite& composite) {
  const FilterPattern& pattern = kernel.pattern;
  const View dy = matrix_of(kernel.dy, composite);
  // It holds x for the one gradient, and then dx.
  const View input = composite.temporary(by_channel(input_shape(kernel)));
  if (kernel.dvalues.defined()) {
    copy(as_images(input, kernel.x.shape), kernel.x, composite);
    composite.launch(Sddmm{.values = kernel.dvalues,
                           .offsets = pattern.offsets,
                           .rows = pattern.rows,
                           .columns = pattern.columns,
                           .a = {dy},
                           .b = {input},
                           .may_repeat = false});
  }
  if (kernel.dx.defined()) {
    composite.launch(Spmm{.y = {input},
                          .offsets = pattern.column_offsets,
                          .columns = pattern.column_rows,
                          .values = kernel.values,
                          .order = pattern.column_order,
                          .x = {dy},
                          .may_repeat = false});
    copy(kernel.dx, as_images(input, kernel.dx.shape), composite);
  }
}

// The dense routine, on a filter with zeros. That of a linear layer is a matrix product.

bool is_linear(const Window& window, const Shape& input) {
  return is_pointwise(window) && input[2] * input[3] == 1;
}

/// The first two axes, as an operand of `Gemm`.
View flat(const View& view) { return reshaped(view, {1, view.shape[0], view.shape[1]}); }
View flipped(const View& view) { return permuted(flat(view), {0, 2, 1}); }

void convolve_masked(const SparseConv& kernel, Composite& composite) {
  const View filter =
      composite.temporary(filter_shape(kernel.x.shape, kernel.y.shape, kernel.window));
  composite.enqueue([&](const CudaStream& stream) {
    spread_entries(filter, kernel.values, kernel.pattern, stream);
  });
  if (is_linear(kernel.window, kernel.x.shape)) {
    composite.launch(Gemm{{flat(kernel.y)},
                          {flat(kernel.x)},
                          {flipped(filter)},
                          kernel.bias,
                          kernel.activation,
                          kernel.precision});
  } else {
    composite.launch(Conv{kernel.y,
                          kernel.x,
                          {filter},
                          kernel.bias,
                          kernel.window,
                          1,
                          kernel.activation,
                          kernel.precision});
  }
}

void convolve_masked(const SparseConvGradient& kernel, Composite& composite) {
  const Shape& input = input_shape(kernel);
  // It holds the weights for the one gradient, and then their own.
  const View filter = composite.temporary(filter_shape(input, kernel.dy.shape, kernel.window));
  const auto multiply = [&](const View& c, const View& a, const View& b) {
    composite.launch(Gemm{.c = {c}, .a = {a}, .b = {b}, .precision = kernel.precision});
  };
  const auto differentiate = [&](const View& dx, const View& dweight, const View& x,
                                 const View& weight) {
    composite.launch(ConvGradient{
        {dx}, {dweight}, kernel.dy, {x}, {weight}, kernel.window, 1, kernel.precision});
  };
  if (kernel.dx.defined()) {
    composite.enqueue([&](const CudaStream& stream) {
      spread_entries(filter, kernel.values, kernel.pattern, stream);
    });
    is_linear(kernel.window, input) ? multiply(flat(kernel.dx), flat(kernel.dy), flat(filter))
                                    : differentiate(kernel.dx, {}, {}, filter);
  }
  if (kernel.dvalues.defined()) {
    is_linear(kernel.window, input) ? multiply(flat(filter), flipped(kernel.dy), flat(kernel.x))
                                    : differentiate({}, filter, kernel.x, {});
    composite.enqueue([&](const CudaStream& stream) {
      pick_entries(kernel.dvalues, filter, kernel.pattern, stream);
    });
  }
}

/// The dense routine counts a filter's entries in 32 bits.
bool fits_dense(const Shape& input, const Shape& output, const Window& window) {
  return filter_shape(input, output, window).product() < (std::int64_t{1} << 31);
}

}  // namespace

Offer<SparseConv> offer_conv_spmm(const SparseConv& kernel, const CudaStream& stream) {
  if (!is_pointwise(kernel.window)) return std::nullopt;
  return compose(kernel, stream, multiply_sparse);
}

Offer<SparseConvGradient> offer_conv_spmm(const SparseConvGradient& kernel,
                                          const CudaStream& stream) {
  if (!is_pointwise(kernel.window)) return std::nullopt;
  return compose(kernel, stream, multiply_sparse);
}

Offer<SparseConv> offer_conv_masked(const SparseConv& kernel, const CudaStream& stream) {
  if (!fits_dense(kernel.x.shape, kernel.y.shape, kernel.window)) return std::nullopt;
  return compose(kernel, stream, convolve_masked);
}

Offer<SparseConvGradient> offer_conv_masked(const SparseConvGradient& kernel,
                                            const CudaStream& stream) {
  if (!fits_dense(input_shape(kernel), kernel.dy.shape, kernel.window)) return std::nullopt;
  return compose(kernel, stream, convolve_masked);
}

}  // namespace reprise::detail::cuda
