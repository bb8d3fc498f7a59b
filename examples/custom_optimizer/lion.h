// Lion (Chen et al., 2023), as an update rule outside the library.
#pragma once

#include <reprise/reprise.h>

struct Lion : reprise::nn::UpdateRule {
  double beta1 = 0.9, beta2 = 0.99;

  const char* name() const override { return "lion"; }
  std::vector<std::string> state_names() const override { return {"exp_avg"}; }

  reprise::Tensor update(const reprise::nn::ParameterUpdate& p) const override {
    const reprise::Tensor& momentum = p.state[0];
    const reprise::Tensor direction = sign(beta1 * momentum + (1 - beta1) * p.gradient);
    assign(momentum, beta2 * momentum + (1 - beta2) * p.gradient);
    return p.weight - p.lr * (direction + p.weight_decay * p.weight);
  }
};
