// The critic of a Wasserstein GAN with a gradient penalty, for images [batch, 1, 8, 8].
#pragma once

#include <reprise/reprise.h>

namespace recipes {
using namespace reprise;

struct Critic {
  nn::Conv2d conv{1, 4, 3, {.stride = 2, .padding = 1}};
  nn::GroupNorm group_norm{2, 4};
  nn::Linear head{16, 1};
  REPRISE_FIELDS(conv, group_norm, head)

  Tensor operator()(const Tensor& images) const {
    return head(flatten(avg_pool2d(leaky_relu(group_norm(conv(images)), 0.2), 2), 1));
  }

  // `shares` is rand({batch, 1, 1, 1}).
  Tensor loss(const Tensor& real, const Tensor& fake, const Tensor& shares) const {
    const Critic& critic = *this;
    const Tensor between = track(shares * real + (1 - shares) * fake);
    const Tensor slope = backward(sum(critic(between)), {.create_graph = true})[between];
    const Tensor penalty = mean(square(norm(slope, {1, 2, 3}) - 1));
    return mean(critic(fake)) - mean(critic(real)) + 10 * penalty;
  }
};

}  // namespace recipes
