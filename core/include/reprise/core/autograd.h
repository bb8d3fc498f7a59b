// Reverse-mode automatic differentiation: `backward`, the gradients that it returns, and how an op
// attaches its own gradient function.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise {
namespace detail {
class ParameterForm;
struct TableRows;
}  // namespace detail

/// x as a leaf of autograd, so that `backward` gives its gradient. Parameters are leaves already.
Tensor track(const Tensor& x);

/// What `backward` returns: a gradient for each parameter and tracked tensor that it reached.
///
/// Only those made with `create_graph` can be differentiated. `backward` throws on a loss that was
/// computed from any other, unless `detach()` made it a constant.
class Gradients {
 public:
  std::size_t size() const { return entries_.size(); }
  bool contains(const Tensor& leaf) const;
  /// Throws if `leaf` has no gradient. A pruned weight's gradient is zero.
  Tensor operator[](const Tensor& leaf) const;
  /// What the gradient would be without the parameter's mask, which tells what to regrow. For a
  /// sparse layer, ask `backward` for `dense_gradients`.
  Tensor unmasked(const Tensor& leaf) const;
  /// All gradients, in an order that is the same in every run. A sparse layer gives a vector of its
  /// kept weights' gradients.
  std::vector<Tensor> values() const;

  /// Replaces or adds the gradient of `leaf`.
  void set(const Tensor& leaf, const Tensor& gradient);
  /// Accumulates, as over several small batches.
  Gradients& operator+=(const Gradients& other);
  /// Scales all gradients by a number or a scalar tensor.
  Gradients& operator*=(const Operand& factor);

 private:
  friend struct detail::TensorAccess;

  struct Entry {
    std::shared_ptr<detail::Node> leaf;
    Tensor gradient;  // Unmasked, packed, or some rows.
    std::shared_ptr<const detail::ParameterForm> form = nullptr;
    std::shared_ptr<const detail::TableRows> rows = nullptr;

    Tensor with_all_rows() const;
    Tensor masked() const;
  };

  std::size_t position_of(const detail::Node* leaf) const;
  const Entry& entry_of(const Tensor& leaf) const;
  Entry& slot_of(const std::shared_ptr<detail::Node>& leaf);

  std::vector<Entry> entries_;  // Youngest leaf first.
};

struct BackwardOptions {
  /// The gradient of `loss` itself, which is needed unless `loss` has one element.
  Tensor gradient = {};
  /// Keeps the saved tensors, so that `backward` can pass through the same ops again.
  bool retain_graph = false;
  /// Sparse layers compute the gradients of their pruned weights too, at a dense layer's cost.
  bool dense_gradients = false;
  /// Records the backward pass too, so that a loss may use the gradients. It retains the graph.
  bool create_graph = false;
};

/// The gradients of `loss`.
[[nodiscard]] Gradients backward(const Tensor& loss, const BackwardOptions& options = {});

// Writing an op. It validates, allocates, launches, and then attaches its gradient:
//
//   return with_gradient("square", y, {x}, [x](const Tensor& dy, InputGradients& dx) {
//     dx[0] = 2 * x * dy;
//   });
//
// The lambda captures the tensors it needs by value. If one is overwritten before the lambda reads
// it, `backward` throws. An op's name is a string literal.

/// Where an op's gradient function puts its answers, in the order of the op's inputs.
class InputGradients {
 public:
  /// Whether anything needs this input's gradient. One that is wanted must be set.
  bool wanted(std::size_t input) const;
  /// An input's gradient. It has the input's shape, or the shape to which the op broadcast that
  /// input.
  Tensor& operator[](std::size_t input);

 private:
  friend struct detail::TensorAccess;
  explicit InputGradients(const std::shared_ptr<detail::Node>& node);

  const std::shared_ptr<detail::Node>& node_;
  std::vector<Tensor> gradients_;
  std::vector<std::shared_ptr<const detail::TableRows>> rows_;  // By input, or empty.
  std::vector<Tensor> delegates_;                               // By result, or empty.
};

namespace detail {

using GradientFunction = std::function<void(std::span<const Tensor>, InputGradients&)>;

bool needs_gradient(std::span<const Tensor> inputs);
/// Cuts `results` off from the ops that made them, and marks what they take from `inputs`: being a
/// view, or depending on a gradient.
void derive(std::span<Tensor> results, std::span<const Tensor> inputs);
void attach(const char* op, std::span<Tensor> results, std::span<const Tensor> inputs,
            GradientFunction gradient);
/// Says that the gradient function of these results can be recorded.
void allow_second_order(std::span<const Tensor> results);

}  // namespace detail

/// `result`, with `gradient(const Tensor& dy, InputGradients& dx)` attached if any input needs it.
template <class Gradient>
Tensor with_gradient(const char* op, Tensor result, std::span<const Tensor> inputs,
                     Gradient gradient) {
  detail::derive({&result, 1}, inputs);
  if (detail::needs_gradient(inputs)) {
    detail::attach(op, {&result, 1}, inputs,
                   [gradient = std::move(gradient)](std::span<const Tensor> dy,
                                                    InputGradients& dx) { gradient(dy[0], dx); });
  }
  return result;
}

template <class Gradient>
Tensor with_gradient(const char* op, Tensor result, std::initializer_list<Tensor> inputs,
                     Gradient gradient) {
  return with_gradient(op, std::move(result), std::span(inputs), std::move(gradient));
}

/// `with_gradient` for an op with several results. The gradient function takes `std::span<const
/// Tensor> dy`, in which the gradient of a result that the loss does not depend on is undefined.
template <class Gradient>
std::vector<Tensor> with_gradient(const char* op, std::vector<Tensor> results,
                                  std::initializer_list<Tensor> inputs, Gradient gradient) {
  detail::derive(results, inputs);
  if (detail::needs_gradient(inputs)) detail::attach(op, results, inputs, std::move(gradient));
  return results;
}

/// `with_gradient`, for a gradient function that is written with ops which have gradients, on the
/// inputs themselves. Under `create_graph` it runs with `is_grad_enabled()`. The gradients of any
/// other op throw when they are differentiated.
template <class Result, class Gradient, class Inputs = std::initializer_list<Tensor>>
Result with_differentiable_gradient(const char* op, Result result, const Inputs& inputs,
                                    Gradient gradient) {
  result = with_gradient(op, std::move(result), inputs, std::move(gradient));
  if constexpr (std::is_same_v<Result, Tensor>) {
    detail::allow_second_order({&result, 1});
  } else {
    detail::allow_second_order(result);
  }
  return result;
}

/// For an op that has no gradient: `backward` throws if it gets there.
Tensor without_gradient(const char* op, const Tensor& result, std::initializer_list<Tensor> inputs);

}  // namespace reprise
