// Checks the op's values and gradient, replays and profiles it, and times it beside plain ops.
#include <reprise/reprise.h>

#include <charconv>
#include <iostream>
#include <string>

#include "gate.h"

namespace {

using namespace reprise;
using custom::gate;
using Op = Tensor (*)(const Tensor&, const Tensor&);

Tensor composed(const Tensor& a, const Tensor& b) {
  const Tensor open = relu(a);
  return open * open * b;
}

void require_close(const std::string& what, const Tensor& actual, const Tensor& expected) {
  const float error = max(abs(actual - expected) / (1 + abs(expected))).item();
  std::cout << what << ": largest error " << error << '\n';
  if (!(error < 1e-2f)) throw Error(what + " is wrong.");
}

/// Each output depends on one element of each input, so all can be nudged at once.
void check_gradient(Device device) {
  constexpr float kNudge = 2e-3f;
  const Tensor a = track(randn({7, 41}, {device}));
  const Tensor b = track(randn({7, 41}, {device}));
  require_close("value", gate(a, b), composed(a, b));
  const Tensor dy = uniform({7, 41}, 0.5, 1.5, {device});
  const Gradients gradients = backward(gate(a, b), {.gradient = dy});
  const Tensor scale = dy / (2 * kNudge);
  require_close("gradient of a", gradients[a], scale * (gate(a + kNudge, b) - gate(a - kNudge, b)));
  require_close("gradient of b", gradients[b], scale * (gate(a, b + kNudge) - gate(a, b - kNudge)));
}

/// Returns the two gradients of half the sum of the squared results.
std::pair<Tensor, Tensor> both_passes(Op op, const Tensor& first, const Tensor& second) {
  const Tensor a = track(first);
  const Tensor b = track(second);
  const Tensor y = op(a, b);
  const Gradients gradients = backward(y, {.gradient = y.detach()});
  return {gradients[a], gradients[b]};
}

void replay_and_profile(const Tensor& a, const Tensor& b) {
  auto step = compile([](const Tensor& x, const Tensor& y) { return both_passes(gate, x, y); });
  {
    const Profiler profiler;
    for (int i = 0; i < 20; ++i) step(a, b);
    std::cout << profiler.profile();
  }
  require_close("replay on other data", step(b, a).first, both_passes(composed, b, a).first);
}

void time_both(const Tensor& a, const Tensor& b) {
  for (const bool cold : {false, true}) {
    for (const auto& [name, op] :
         {std::pair<const char*, Op>{"composed", composed}, {"gate    ", gate}}) {
      const Timing timing =
          time_ops(a.device(), [&, op = op] { both_passes(op, a, b); }, {.cold_cache = cold});
      std::cout << name << (cold ? " cold: " : " warm: ") << to_string(timing) << '\n';
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::int64_t count = 0;
  const std::string text = argc > 1 ? argv[1] : "4000000";
  const char* end = text.data() + text.size();
  if (argc > 2 || std::from_chars(text.data(), end, count).ptr != end || count < 1) {
    std::cerr << "usage: custom_kernel [ELEMENTS]\n";
    return 2;
  }
  const Device device = Device::best();
  std::cout << banner(device) << '\n';
  check_gradient(device);
  const Tensor a = randn({count}, {device});
  const Tensor b = randn({count}, {device});
  replay_and_profile(a, b);
  time_both(a, b);
} catch (const std::exception& error) {
  std::cerr << "custom_kernel: " << error.what() << '\n';
  return 1;
}
