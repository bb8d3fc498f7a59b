// Element-wise ops. Operands broadcast, and types are promoted, as in PyTorch: a number changes the
// result's type only if it is of a higher kind (bool, integer, float) than the tensor.
#pragma once

#include "reprise/core/tensor.h"

namespace reprise {

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// Always float32.
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);

// These point `a` at a new tensor, and its copies do not change. They throw if `a` is the value of
// a parameter or a buffer, or a view of a tensor that is still held: write to those with `assign`.
Tensor& operator+=(Tensor& a, const Operand& b);
Tensor& operator-=(Tensor& a, const Operand& b);
Tensor& operator*=(Tensor& a, const Operand& b);
Tensor& operator/=(Tensor& a, const Operand& b);

/// Always float32.
Tensor pow(const Operand& base, const Operand& exponent);
/// What is left of a after floor division by b, so it has the sign of b. For integer tensors, a
/// remainder by 0 is 0.
Tensor remainder(const Operand& a, const Operand& b);
/// The angle of the point (x, y), from -pi to pi. Always float32.
Tensor atan2(const Operand& y, const Operand& x);
/// NaN if either operand is NaN. A tie shares the gradient.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
/// The gradient passes where low <= x <= high.
Tensor clamp(const Tensor& x, Scalar low, Scalar high);
Tensor clamp_min(const Tensor& x, Scalar low);
Tensor clamp_max(const Tensor& x, Scalar high);
/// a where the bool `condition` holds, and b elsewhere.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// x, with `value` where the bool `mask` holds. The result has the shape and type of x.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);

// Comparisons and logic give bool tensors.
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
/// The logic operators take bool tensors.
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator!(const Tensor& x);
Tensor isnan(const Tensor& x);
Tensor isfinite(const Tensor& x);

// These keep the type of x.
Tensor abs(const Tensor& x);
Tensor square(const Tensor& x);
Tensor relu(const Tensor& x);
// These keep the type of x, and their gradient is zero.
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);

// These give float32.
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor silu(const Tensor& x);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1);

}  // namespace reprise
