// Convolution by way of other jobs, such as a 1 x 1 filter as a GEMM or an SpMM. Each of those jobs
// has the tuner choose its own kernel.
#include "cuda/conv/candidates.h"
#include "cuda/tuner/composite.h"
#include "reprise/kernels/detail/elementwise.h"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail::cuda {
namespace {

const View& any_operand(const auto& kernel) {
  if constexpr (requires { kernel.y; }) {
    return kernel.y;
  } else {
    return kernel.dy;
  }
}

template <class Kernel>
Routine<Kernel> compose(const Kernel& shaped_like, const CudaStream& first_stream,
                        void (*steps)(const Kernel&, Composite&)) {
  const Composite::Survey survey =
      Composite::survey(any_operand(shaped_like), first_stream,
                        [&](Composite& composite) { steps(shaped_like, composite); });
  return {survey.kernel_bytes + survey.temporary_bytes,
          [=](const Kernel& kernel, CudaStream& stream) {
            Composite composite(survey, any_operand(kernel), stream);
            steps(kernel, composite);
          }};
}

bool is_pointwise(const Window& window) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.padding == 0;
  };
  return is_plain(window.down) && is_plain(window.across);
}

// A dense pointwise filter is a matrix, and so are channels-last images.

In as_operand(const View& images) { return {repeated(by_position(images), 1)}; }
In as_transposed_operand(const View& images) { return {permuted(as_operand(images), {0, 2, 1})}; }
Out as_result(const View& images) { return {as_operand(images)}; }

void multiply_dense(const Conv& kernel, Composite& composite) {
  composite.launch(Gemm{as_result(kernel.y), as_operand(kernel.x),
                        as_transposed_operand(kernel.weight), kernel.bias, kernel.activation,
                        kernel.precision});
}

void multiply_dense(const ConvGradient& kernel, Composite& composite) {
  const auto multiply = [&](const Out& c, const In& a, const In& b) {
    composite.launch(Gemm{.c = c, .a = a, .b = b, .precision = kernel.precision});
  };
  if (kernel.dx.defined()) {
    multiply(as_result(kernel.dx), as_operand(kernel.dy), as_operand(kernel.weight));
  }
  if (kernel.dweight.defined()) {
    multiply(as_result(kernel.dweight), as_transposed_operand(kernel.dy), as_operand(kernel.x));
  }
}

// A pruned pointwise filter is a sparse matrix, which multiplies images laid out as [channels, the
// rest].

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
  // This buffer holds x for the one gradient, and then dx.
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

// The dense routine, on a filter with zeros.

View temporary_filter(const Shape& input, const Shape& output, const Window& window,
                      Composite& composite) {
  View filter = composite.temporary(filter_shape(input, output, window));
  filter.strides = channels_last_strides(filter.shape);
  return filter;
}

void convolve_masked(const SparseConv& kernel, Composite& composite) {
  const View filter = temporary_filter(kernel.x.shape, kernel.y.shape, kernel.window, composite);
  composite.enqueue([&](CudaStream stream) {
    run(SpreadEntries{{filter}, kernel.values, kernel.pattern}, stream);
  });
  composite.launch(Conv{.y = kernel.y,
                        .x = kernel.x,
                        .weight = {filter},
                        .bias = kernel.bias,
                        .window = kernel.window,
                        .activation = kernel.activation,
                        .precision = kernel.precision});
}

void convolve_masked(const SparseConvGradient& kernel, Composite& composite) {
  // This buffer holds the weights for the one gradient, and then their own.
  const View filter =
      temporary_filter(input_shape(kernel), kernel.dy.shape, kernel.window, composite);
  const ConvGradient pass{.dy = kernel.dy, .window = kernel.window, .precision = kernel.precision};
  if (kernel.dx.defined()) {
    composite.enqueue([&](CudaStream stream) {
      run(SpreadEntries{{filter}, kernel.values, kernel.pattern}, stream);
    });
    ConvGradient of_input = pass;
    of_input.dx = kernel.dx;
    of_input.weight = {filter};
    composite.launch(of_input);
  }
  if (kernel.dvalues.defined()) {
    ConvGradient of_filter = pass;
    of_filter.dweight = {filter};
    of_filter.x = kernel.x;
    composite.launch(of_filter);
    composite.enqueue([&](CudaStream stream) {
      run(PickEntries{kernel.dvalues, {filter}, kernel.pattern}, stream);
    });
  }
}

// The direct kernels, on contiguous copies of the images.

View contiguous_copy(const View& images, Composite& composite) {
  if (!images.defined()) return images;
  const View planes = composite.temporary(images.shape);
  copy(planes, images, composite);
  return planes;
}

void convolve_copies(const SparseConv& kernel, Composite& composite) {
  SparseConv direct = kernel;
  direct.x = {contiguous_copy(kernel.x, composite)};
  direct.y = {composite.temporary(kernel.y.shape)};
  composite.enqueue([&](const CudaStream& stream) { convolve_directly(direct, stream); });
  copy(kernel.y, direct.y, composite);
}

void convolve_copies(const SparseConvGradient& kernel, Composite& composite) {
  SparseConvGradient direct = kernel;
  direct.dy = {contiguous_copy(kernel.dy, composite)};
  direct.x = {contiguous_copy(kernel.x, composite)};
  if (kernel.dx.defined()) direct.dx = {composite.temporary(kernel.dx.shape)};
  composite.enqueue([&](const CudaStream& stream) { convolve_directly(direct, stream); });
  if (kernel.dx.defined()) copy(kernel.dx, direct.dx, composite);
}

/// The dense routine counts a filter's entries in 32 bits.
bool fits_dense(const Shape& input, const Shape& output, const Window& window) {
  return filter_shape(input, output, window).product() < (std::int64_t{1} << 31);
}

}  // namespace

MaybeRoutine<Conv> make_conv_gemm(const Conv& kernel, const CudaStream& stream) {
  if (!is_pointwise(kernel.window) || kernel.groups > 1) return std::nullopt;
  return compose(kernel, stream, multiply_dense);
}

MaybeRoutine<ConvGradient> make_conv_gemm(const ConvGradient& kernel, const CudaStream& stream) {
  if (!is_pointwise(kernel.window) || kernel.groups > 1) return std::nullopt;
  return compose(kernel, stream, multiply_dense);
}

MaybeRoutine<SparseConv> make_conv_spmm(const SparseConv& kernel, const CudaStream& stream) {
  if (!is_pointwise(kernel.window)) return std::nullopt;
  return compose(kernel, stream, multiply_sparse);
}

MaybeRoutine<SparseConvGradient> make_conv_spmm(const SparseConvGradient& kernel,
                                                const CudaStream& stream) {
  if (!is_pointwise(kernel.window)) return std::nullopt;
  return compose(kernel, stream, multiply_sparse);
}

MaybeRoutine<SparseConv> make_conv_masked(const SparseConv& kernel, const CudaStream& stream) {
  if (!fits_dense(kernel.x.shape, kernel.y.shape, kernel.window)) return std::nullopt;
  return compose(kernel, stream, convolve_masked);
}

MaybeRoutine<SparseConvGradient> make_conv_masked(const SparseConvGradient& kernel,
                                                  const CudaStream& stream) {
  if (!fits_dense(input_shape(kernel), kernel.dy.shape, kernel.window)) return std::nullopt;
  return compose(kernel, stream, convolve_masked);
}

MaybeRoutine<SparseConv> make_conv_direct(const SparseConv& kernel, const CudaStream& stream) {
  return compose(kernel, stream, convolve_copies);
}

MaybeRoutine<SparseConvGradient> make_conv_direct(const SparseConvGradient& kernel,
                                                  const CudaStream& stream) {
  return compose(kernel, stream, convolve_copies);
}

}  // namespace reprise::detail::cuda
