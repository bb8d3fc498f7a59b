// Random tensors and dropout. The generator is counter-based (Philox): for a given seed, eager and
// replayed runs, the CPU and the GPU, and any number of threads draw the same bits.
#pragma once

#include <cstdint>
#include <memory>

#include "reprise/core/tensor.h"
#include "reprise/kernels/activation.h"

namespace reprise {

/// A stream of random numbers. One thread uses it at a time.
class Generator {
 public:
  struct State {
    std::uint64_t seed = 0;
    std::uint64_t draws = 0;  ///< Each random op is one draw, whatever its size.
  };

  explicit Generator(std::uint64_t seed);
  Generator(Generator&&) noexcept = default;
  Generator& operator=(Generator&&) noexcept = default;

  State state() const;
  void set_state(const State& state);

 private:
  friend struct detail::TensorAccess;

  std::shared_ptr<State> state_;
};

/// This thread's generator. The first thread to ask gets seed 0, and each later one another seed.
Generator& default_generator();
/// Starts this thread's generator afresh.
void manual_seed(std::uint64_t seed);

struct RandomOptions {
  Device device = Device::cpu();
  Generator* generator = nullptr;  ///< Left out, this thread's generator.
};

struct RandomLikeOptions {
  Generator* generator = nullptr;
};

/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const RandomOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const RandomOptions& options = {});
/// `rand` and `randn`, with the shape and the device of x.
Tensor rand_like(const Tensor& x, const RandomLikeOptions& options = {});
Tensor randn_like(const Tensor& x, const RandomLikeOptions& options = {});
/// Uniform in [low, high).
Tensor uniform(const Shape& shape, double low, double high, const RandomOptions& options = {});
Tensor normal(const Shape& shape, double mean, double stddev, const RandomOptions& options = {});
/// int64 in [low, high).
Tensor randint(const Shape& shape, std::int64_t low, std::int64_t high,
               const RandomOptions& options = {});
/// 0 to count - 1 in random order, as int64.
Tensor randperm(std::int64_t count, const RandomOptions& options = {});

struct MultinomialOptions {
  bool replacement = false;
  Generator* generator = nullptr;
};

/// int64 [..., count]: positions along the last axis, drawn in proportion to `weights`. A row that
/// has a negative or infinite weight, a NaN, or too few weights above 0 throws. In a compiled step
/// it gives -1, which throws where it is used as an index.
Tensor multinomial(const Tensor& weights, std::int64_t count,
                   const MultinomialOptions& options = {});

struct DropoutOptions {
  Activation activation = Activation::none;  ///< Applied first, in the same pass.
  Generator* generator = nullptr;
};

/// Zeroes each element with probability p, resolved to 1 / 65536, and scales the others by
/// 1 / (1 - p). Under EvalMode nothing is dropped.
Tensor dropout(const Tensor& x, double p, const DropoutOptions& options = {});

}  // namespace reprise
