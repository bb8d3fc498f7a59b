// Models that the library has no layer for, written from plain ops as a user would write them.
#include <cmath>
#include <memory>
#include <numbers>

#include "steps/steps.h"

namespace bench {
namespace {

using namespace reprise;

/// A GRU, unrolled by hand over a sequence, that classifies its last state.
struct Gru {
  static constexpr std::int64_t kSteps = 32, kBatch = 256, kInputs = 16, kHidden = 64,
                                kClasses = 10;

  nn::Linear reset_x{kInputs, kHidden}, update_x{kInputs, kHidden}, new_x{kInputs, kHidden};
  nn::Linear reset_h{kHidden, kHidden}, update_h{kHidden, kHidden}, new_h{kHidden, kHidden};
  nn::Linear head{kHidden, kClasses};
  REPRISE_FIELDS(reset_x, update_x, new_x, reset_h, update_h, new_h, head)

  static std::pair<Tensor, Tensor> data() {
    return {randn({kSteps, kBatch, kInputs}), randint(kBatch, 0, kClasses)};
  }

  Tensor loss(const Tensor& xs, const Tensor& labels) const {
    Tensor h = zeros({kBatch, kHidden}, {.device = xs.device()});
    for (std::int64_t t = 0; t < kSteps; ++t) {
      const Tensor reset = sigmoid(reset_x(xs[t]) + reset_h(h));
      const Tensor update = sigmoid(update_x(xs[t]) + update_h(h));
      const Tensor fresh = tanh(new_x(xs[t]) + reset * new_h(h));
      h = (1 - update) * fresh + update * h;
    }
    return cross_entropy(head(h), labels);
  }
};

/// A mixture density network: Mish layers, and the likelihood of a mixture of Gaussians.
struct Mdn {
  static constexpr std::int64_t kBatch = 8192, kInputs = 16, kHidden = 64, kParts = 8,
                                kOutputs = 32;

  nn::Linear first{kInputs, kHidden}, second{kHidden, kHidden}, logits{kHidden, kParts};
  nn::Linear means{kHidden, kParts * kOutputs}, scales{kHidden, kParts * kOutputs};
  REPRISE_FIELDS(first, second, logits, means, scales)

  static std::pair<Tensor, Tensor> data() {
    return {randn({kBatch, kInputs}), randn({kBatch, 1, kOutputs})};
  }

  Tensor loss(const Tensor& x, const Tensor& y) const {
    const auto mish = [](const Tensor& z) { return z * tanh(softplus(z)); };
    const Tensor h = mish(second(mish(first(x))));
    const Tensor centre = reshape(means(h), {kBatch, kParts, kOutputs});
    const Tensor log_scale = 3 * tanh(reshape(scales(h), {kBatch, kParts, kOutputs}) / 3);
    const Tensor density = -0.5 * square((y - centre) * exp(-log_scale)) - log_scale -
                           0.5 * std::log(2 * std::numbers::pi);
    const Tensor joint = log_softmax(logits(h), 1) + sum(density, 2);
    const Tensor largest = amax(joint.detach(), 1);
    return -mean(largest + log(sum(exp(joint - unsqueeze(largest, 1)), 1)));
  }
};

template <class Model>
struct UserTrainer {
  explicit UserTrainer(Device device) {
    nn::move_to(data, device);
    nn::move_to(model, device);
  }

  Tensor step() {
    Tensor loss = model.loss(data.first, data.second);
    adam.update(backward(loss));
    return loss;
  }

  std::pair<Tensor, Tensor> data = Model::data();
  Model model;
  nn::Adam adam{model};
};

}  // namespace

void add_user_model_steps() {
  add_step("user/gru", [](Device device) { return std::make_shared<UserTrainer<Gru>>(device); });
  add_step("user/mdn", [](Device device) { return std::make_shared<UserTrainer<Mdn>>(device); });
}

}  // namespace bench
