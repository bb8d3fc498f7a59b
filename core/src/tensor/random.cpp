// Random tensors and dropout over the counter-based Philox generator, whose state is a seed and a
// count of draws.
#include "reprise/core/random.h"

#include <atomic>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "autograd/recomputation.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/dropout_mask.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/thread_scopes.h"
#include "reprise/core/launch.h"
#include "reprise/core/live.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/sort.h"
#include "reprise/kernels/detail/philox.h"
#include "reprise/kernels/detail/random.h"
#include "tensor/context.h"

namespace reprise {
namespace {

using detail::Distribution;
using detail::fail;
using detail::TensorAccess;

thread_local Generator* stand_in = nullptr;

// What `manual_seed` was last given, by this thread and by any thread.
thread_local std::optional<std::uint64_t> seed_of_thread;
std::atomic<std::uint64_t> seed_of_process = 0;

Generator::State& state_of(const Generator& generator) {
  if (TensorAccess::state(generator) == nullptr) fail("Generator: this one has been moved from.");
  return *TensorAccess::state(generator);
}

/// The next draw, as a live value, so that one plan serves all draws.
Tensor fresh_draw(const Generator* generator, Device device) {
  Generator::State* own = generator != nullptr ? &state_of(*generator) : nullptr;
  const auto state = [own]() -> Generator::State& {
    return own != nullptr ? *own : state_of(default_generator());
  };
  const auto fill = [state](void* to) {
    const detail::philox::Draw draw{state().seed, state().draws++};
    std::memcpy(to, &draw, sizeof draw);
  };
  // The step may since have set a new seed, and with it the count to 0.
  const auto undo = [state] { state().draws -= state().draws > 0 ? 1 : 0; };
  return detail::live(
      2, DType::int64, device,
      {generator != nullptr ? TensorAccess::state(*generator) : nullptr, fill, undo});
}

Tensor next_draw(const Generator* generator, Device device) {
  detail::Recomputation* block = detail::context.recomputation;
  return block != nullptr ? block->draw([&] { return fresh_draw(generator, device); })
                          : fresh_draw(generator, device);
}

/// Dropout is its own adjoint.
Tensor with_mask_gradient(const detail::DropoutMask& mask, const Tensor& y, const Tensor& x) {
  return detail::with_adjoint("dropout", y, x, [mask](const Tensor& dy) {
    return with_mask_gradient(mask, mask.apply(dy), dy);
  });
}

Tensor sample(const char* op, const Shape& shape, Distribution distribution, Scalar a, Scalar b,
              const RandomOptions& options) {
  const DType dtype = distribution == Distribution::integer ? DType::int64 : DType::float32;
  Tensor y = detail::allocate(op, shape, dtype, options.device);
  const Tensor draw = next_draw(options.generator, options.device);
  launch(op, detail::Random{.y = y, .draw = draw, .distribution = distribution, .a = a, .b = b});
  return y;
}

}  // namespace

Generator::Generator(std::uint64_t seed) : state_(std::make_shared<State>(State{.seed = seed})) {}

Generator::State Generator::state() const { return state_of(*this); }

void Generator::set_state(const State& state) {
  detail::refuse_in_static_step("Generator::set_state");
  state_of(*this) = state;
}

detail::UseGenerator::UseGenerator(Generator& generator)
    : previous_(std::exchange(stand_in, &generator)) {}
detail::UseGenerator::~UseGenerator() { stand_in = previous_; }

Generator& default_generator() {
  if (stand_in != nullptr) return *stand_in;
  constexpr std::uint64_t kSeedSpacing = 0x9E3779B97F4A7C15;  // Far from the seeds people pick.
  static std::atomic<std::uint64_t> threads = 0;
  thread_local Generator generator(kSeedSpacing * threads++);
  return generator;
}

void manual_seed(std::uint64_t seed) {
  detail::refuse_in_static_step("manual_seed");
  default_generator().set_state({.seed = seed});
  if (stand_in != nullptr) return;  // A dataset seeds only its own sample.
  seed_of_thread = seed;
  seed_of_process = seed;
}

std::uint64_t detail::last_manual_seed() { return seed_of_thread.value_or(seed_of_process.load()); }

Tensor rand(const Shape& shape, const RandomOptions& options) {
  return sample("rand", shape, Distribution::uniform, 0., 1., options);
}

Tensor randn(const Shape& shape, const RandomOptions& options) {
  return sample("randn", shape, Distribution::normal, 0., 1., options);
}

Tensor rand_like(const Tensor& x, const RandomLikeOptions& options) {
  detail::require_defined("rand_like", x, "the input");
  return rand(x.shape(), {.device = x.device(), .generator = options.generator});
}

Tensor randn_like(const Tensor& x, const RandomLikeOptions& options) {
  detail::require_defined("randn_like", x, "the input");
  return randn(x.shape(), {.device = x.device(), .generator = options.generator});
}

Tensor uniform(const Shape& shape, double low, double high, const RandomOptions& options) {
  const bool is_range = low <= high && high - low <= std::numeric_limits<float>::max();
  if (!is_range) {
    fail("uniform: [{}, {}) is not a range: low must be at most high, and both finite.", low, high);
  }
  return sample("uniform", shape, Distribution::uniform, low, high, options);
}

Tensor normal(const Shape& shape, double mean, double stddev, const RandomOptions& options) {
  if (!(stddev >= 0)) fail("normal: the standard deviation is {}, but must be at least 0.", stddev);
  return sample("normal", shape, Distribution::normal, mean, stddev, options);
}

Tensor randint(const Shape& shape, std::int64_t low, std::int64_t high,
               const RandomOptions& options) {
  if (low >= high) fail("randint: [{}, {}) is empty: low must be less than high.", low, high);
  return sample("randint", shape, Distribution::integer, low, high, options);
}

Tensor randperm(std::int64_t count, const RandomOptions& options) {
  constexpr std::int64_t kKeys = std::numeric_limits<std::int64_t>::max();  // So none is tied.
  return argsort(sample("randperm", count, Distribution::integer, 0, kKeys, options));
}

void detail::require_probability(const char* op, double p) {
  if (p >= 0 && p <= 1) return;
  fail("{}: the probability is {}, but must be from 0 to 1.", op, p);
}

detail::DropoutMask::DropoutMask(const char* op, double p, const Generator* generator,
                                 Device device)
    : op_(op) {
  require_probability(op, p);
  if (p == 0 || !trains(op)) return;
  draw_ = next_draw(generator, device);
  threshold_ = static_cast<std::int32_t>(std::lround(p * 65536));
  scale_ = p < 1 ? static_cast<float>(1 / (1 - p)) : 0;
}

Tensor detail::DropoutMask::apply(const Tensor& input, Activation activation) const {
  const Tensor x = contiguous(input.detach());
  Tensor y = allocate(op_, x.shape(), DType::float32, x.device());
  launch(op_, Dropout{y, x, rule(), activation});
  return y;
}

Tensor dropout(const Tensor& x, double p, const DropoutOptions& options) {
  if (detail::is_bf16(x)) return dropout(x.to(DType::float32), p, options).to(x.dtype());
  detail::require_float("dropout", x, "the input");
  const detail::DropoutMask mask("dropout", p, options.generator, x.device());
  if (!mask.drops()) return detail::activate(x, options.activation);

  const Tensor y = mask.apply(x, options.activation);
  // No mask is stored. After ReLU the result shows it, and otherwise it is drawn again.
  if (options.activation == Activation::relu) {
    return with_differentiable_gradient(
        "dropout", y, {x}, [y, scale = mask.rule().scale](const Tensor& dy, InputGradients& dx) {
          dx[0] = detail::map_gradient<detail::fn::ReluDropoutGradient>("dropout", dy, y, scale);
        });
  }
  return with_mask_gradient(mask, y, x);
}

}  // namespace reprise
