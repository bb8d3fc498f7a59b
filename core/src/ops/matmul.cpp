// matmul and linear, lowered to batched GEMM with a fused bias and activation.
#include "reprise/core/ops/matmul.h"

#include <algorithm>

#include "reprise/core/detail/layer_error.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/launch.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/gemm.h"
#include "reprise/kernels/detail/precision_support.h"

namespace reprise {
namespace {

using detail::fail;

/// A matrix, or a batch of them, as `Gemm` takes it. It is copied only if it is neither row-major
/// nor column-major.
Tensor as_gemm_operand(const Tensor& x) {
  const Shape shape{x.rank() == 3 ? x.size(0) : 1, x.size(-2), x.size(-1)};
  if (x.is_contiguous()) return detail::restride(x, shape, detail::contiguous_strides(shape));
  const std::int64_t batch = x.rank() == 3 ? x.strides()[0] : 0;
  const std::int64_t down = x.strides()[x.rank() - 2];
  const std::int64_t across = x.strides().back();
  // The stride of an axis of length 1 means nothing, so it is whatever suits.
  const auto [rows, columns] = std::pair(shape[1], shape[2]);
  if ((across == 1 || columns == 1) && (down >= columns || rows == 1)) {
    return detail::restride(x, shape, {batch, rows == 1 ? columns : down, 1});
  }
  if ((down == 1 || rows == 1) && across >= rows)
    return detail::restride(x, shape, {batch, 1, across});
  return as_gemm_operand(clone(x.detach()));
}

/// A narrower product waits for memory, whatever the arithmetic.
constexpr std::int64_t kLeastSideForBf16 = 32;

/// Whether a GPU is to keep a product's operands in bfloat16, as tensor cores read them best.
bool suits_bf16(const detail::Gemm& gemm) {
  constexpr std::int64_t kInVector = 8;
  const auto suits = [](const kernels::View& matrices) {
    const auto [rows, columns] = std::pair(matrices.shape[1], matrices.shape[2]);
    const bool by_rows = detail::is_row_major(matrices);
    const std::int64_t line = by_rows ? columns : rows;
    return std::min(rows, columns) >= kLeastSideForBf16 && line % kInVector == 0 &&
           matrices.strides[by_rows ? 1 : 2] == line &&
           (matrices.shape[0] == 1 || matrices.strides[0] == rows * columns);
  };
  return detail::narrows_activations(gemm.precision, gemm.c.device) && suits(gemm.a) &&
         suits(gemm.b) && suits(gemm.c) && gemm.numel() >= detail::kLeastElementsToNarrow;
}

struct ProductOptions {
  Tensor bias = {};
  Activation activation = Activation::none;
  bool is_weight_gradient = false;  ///< Then the result is never rounded.
  Tensor row_sums = {};             ///< To be filled, as `Gemm` does.
};

/// The product of two matrices or two batches, without a gradient.
Tensor multiply(const char* op, const Tensor& a, const Tensor& b, const ProductOptions& options) {
  const auto& [bias, activation, is_weight_gradient, row_sums] = options;
  Shape shape = a.shape();
  shape.back() = b.shape().back();
  Tensor c = detail::allocate(op, shape, DType::float32, a.device());
  if (a.shape().back() == 1 && !bias.defined() && activation == Activation::none) {
    detail::map_into(op, detail::fn::id<detail::fn::Multiply<float>>, c,
                     {a, b});  // An outer product.
    return c;
  }
  const Tensor left = as_gemm_operand(a), right = as_gemm_operand(b);
  const Tensor plain_bias = detail::plain(bias);
  detail::KernelOf<detail::Gemm> erased({.c = as_gemm_operand(c),
                                         .a = left,
                                         .b = right,
                                         .bias = plain_bias,
                                         .activation = activation,
                                         .precision = precision(),
                                         .row_sums = row_sums});
  if (detail::Gemm& gemm = erased.get(); suits_bf16(gemm)) {
    using enum detail::RoundedOperands;
    gemm.rounded = is_weight_gradient ? factors : all;
  }
  detail::submit(op, erased);
  return c;
}

bool is_column_major(const Tensor& x) {
  return x.strides()[x.rank() - 2] == 1 && x.strides().back() > 1;
}

/// The last two axes swapped, without the bookkeeping of `transpose`, which a gradient does not
/// need.
Tensor flipped(const Tensor& x) {
  Shape shape = x.shape();
  Strides strides = x.strides();
  std::swap(shape[x.rank() - 2], shape.back());
  std::swap(strides[x.rank() - 2], strides.back());
  return detail::restride(x, shape, strides);
}

/// The product a b, laid out as asked. A weight's gradient that lies as the weight does needs no
/// copy later.
Tensor multiply_into_layout(const char* op, const Tensor& a, const Tensor& b, bool column_major,
                            const ProductOptions& options = {}) {
  return column_major ? flipped(multiply(op, flipped(b), flipped(a), options))
                      : multiply(op, a, b, options);
}

Tensor product(const char* op, const Tensor& a, const Tensor& b, const Tensor& bias = {},
               Activation activation = Activation::none) {
  Tensor y = multiply(op, a, b, {bias, activation});
  // For y[m, n] = a[m, k] b[k, n]: da = dy b^T, db = a^T dy, and the bias sums dy over m.
  auto gradient =
      [op, left = b.requires_grad() ? a : Tensor(), right = a.requires_grad() ? b : Tensor(),
       a_transposed = is_column_major(a), b_transposed = is_column_major(b),
       fused = detail::FusedActivation(activation, y)](const Tensor& dy, InputGradients& dx) {
        const Tensor dz = fused.backward(op, dy);
        dx[2] = dz;
        if (is_grad_enabled()) {
          if (dx.wanted(0)) dx[0] = product(op, dz, transpose(right));
          if (dx.wanted(1)) dx[1] = product(op, transpose(left), dz);
          return;
        }
        if (dx.wanted(0)) dx[0] = multiply_into_layout(op, dz, flipped(right), a_transposed);
        if (!dx.wanted(1)) return;
        ProductOptions options{.is_weight_gradient = dz.rank() == 2};
        // A GPU can sum dz as it reads it for the weight's gradient.
        if (dx.wanted(2) && dz.device().is_cuda() && b_transposed && dz.is_contiguous() &&
            dz.size(0) > 1 && dz.numel() > 0) {
          dx[2] = options.row_sums = detail::allocate(op, dz.size(1), DType::float32, dz.device());
        }
        dx[1] = multiply_into_layout(op, flipped(left), dz, b_transposed, options);
      };
  return with_differentiable_gradient(op, std::move(y), {a, b, bias}, std::move(gradient));
}

Shape without_last(Shape shape, int count) {
  for (; count > 0; --count) shape.erase(shape.size() - 1);
  return shape;
}

Shape extended(Shape shape, const Shape& more) {
  for (const std::int64_t size : more) shape.push_back(size);
  return shape;
}

/// With one matrix on the right, all leading axes of x are rows of a single product.
Tensor product_of_rows(const char* op, const Tensor& x, const Tensor& matrix,
                       const Tensor& bias = {}, Activation activation = Activation::none) {
  if (x.rank() == 2) return product(op, x, matrix, bias, activation);
  const Shape leading = without_last(x.shape(), 1);
  const Tensor rows = reshape(x, {leading.product(), x.size(-1)});
  return reshape(product(op, rows, matrix, bias, activation), extended(leading, matrix.size(1)));
}

/// Whether to keep x for the weight's gradient in bfloat16. Each product of such sizes rounds it
/// anyway. If another op has saved x too, a copy would only add to the memory.
bool narrows_input(const Tensor& x, const detail::Weight& weight, const detail::ConvGeometry& g) {
  const detail::Storage& storage = *detail::TensorAccess::storage(x);
  return detail::saves_in_bf16(x) && weight.values.requires_grad() &&
         std::min({g.batch, g.in, g.out}) >= kLeastSideForBf16 && storage.owner.get() == nullptr &&
         storage.references - storage.references_from_traces == 1;
}

Tensor apply_linear(const Tensor& x, const detail::Weight& weight, const Tensor& bias,
                    Activation activation) {
  detail::require_floating("linear", x, "the input");
  detail::check_linear(x.shape(), weight, bias);
  const Shape leading = without_last(x.shape(), 1);
  const detail::ConvGeometry g{
      .batch = leading.product(), .in = x.size(-1), .out = weight.shape[0]};
  weight.note_use(g);
  if (weight.packing == nullptr) {
    const Tensor input = narrows_input(x, weight, g) ? x.to(DType::bfloat16) : x;
    return product_of_rows("linear", input, transpose(weight.values), bias, activation);
  }
  const Tensor pixels = reshape(detail::without_bf16(x), {g.batch, g.in, 1, 1});
  return reshape(weight.packing->convolve("linear", pixels, weight.values, bias, g, activation),
                 extended(leading, g.out));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  detail::require_floating("matmul", a);
  detail::require_floating("matmul", b);
  if (a.rank() == 0 || b.rank() == 0) {
    fail("matmul: cannot multiply {} by {}: a scalar is not a matrix. Use * instead.", a.shape(),
         b.shape());
  }
  const std::int64_t inner = b.size(b.rank() == 1 ? 0 : -2);
  if (a.size(-1) != inner) {
    fail("matmul: cannot multiply {} by {}: the inner sizes {} and {} differ.", a.shape(),
         b.shape(), a.size(-1), inner);
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (b.rank() == 2) return product_of_rows("matmul", a, b);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);

  const Shape batch =
      detail::broadcast_shapes("matmul", without_last(a.shape(), 2), without_last(b.shape(), 2));
  const auto batched = [&](const Tensor& x) {
    const Shape matrix{x.size(-2), x.size(-1)};
    return reshape(expand(x, extended(batch, matrix)), extended(batch.product(), matrix));
  };
  return reshape(product("matmul", batched(a), batched(b)),
                 extended(batch, {a.size(-2), b.size(-1)}));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  return apply_linear(x, weight, bias, activation);
}

Tensor linear(const Tensor& x, const Parameter& weight, const Tensor& bias,
              Activation activation) try {
  return apply_linear(x, weight, bias, activation);
} catch (const Error&) {
  detail::rethrow_in_layer(weight);
}

void detail::check_linear(const Shape& input, const Weight& weight, const Tensor& bias) {
  require_floating("linear", weight.values, "the weight");
  if (weight.shape.size() != 2 || input.empty() || input.back() != weight.shape[1]) {
    fail(
        "linear: cannot apply a weight of shape {} to an input of shape {}: the weight is [out, "
        "in], and the input must end in that in.",
        weight.shape, input);
  }
  if (!bias.defined()) return;
  require_floating("linear", bias, "the bias");
  require_shape("linear", bias, weight.shape[0], "the bias");
}

}  // namespace reprise
