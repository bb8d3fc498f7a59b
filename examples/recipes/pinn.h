// A physics-informed net for Burgers' equation: u_t + u u_x = 0.1 u_xx, from u = -sin(pi x).
#pragma once

#include <reprise/reprise.h>

#include <numbers>

namespace recipes {
using namespace reprise;

struct Pinn {
  nn::Sequential net{nn::Linear(2, 8), nn::Tanh{}, nn::Linear(8, 8), nn::Tanh{}, nn::Linear(8, 1)};
  REPRISE_FIELDS(net)

  // Rows do not depend on each other, so the gradient of a sum holds each row's derivative.
  static Gradients derivatives(const Tensor& u) { return backward(sum(u), {.create_graph = true}); }

  // Both are [points, 1].
  Tensor loss(const Tensor& places, const Tensor& times) const {
    const Tensor x = track(places), t = track(times);
    const Tensor u = net(cat({x, t}, 1));
    const Gradients du = derivatives(u);
    const Tensor residual = du[t] + u * du[x] - 0.1 * derivatives(du[x])[x];
    const Tensor start = net(cat({places, zeros_like(times)}, 1));
    return mean(square(residual)) + mse_loss(start, -sin(std::numbers::pi * places));
  }
};

}  // namespace recipes
