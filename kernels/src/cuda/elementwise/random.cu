// Random numbers. A thread turns one Philox block into neighbouring elements and stores them at
// once. The draw is read from memory, where a replay finds a new one.
#include "reprise/kernels/detail/random.h"

#include "cuda/elementwise/dropper.cuh"
#include "cuda/gemm/epilogue.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/launch.cuh"
#include "reprise/kernels/detail/philox.h"

namespace reprise::detail {
namespace cuda {
namespace {

struct Uniform {
  using Element = float;
  static constexpr int kWords = 1;
  float from, to;

  __device__ float operator()(const std::uint32_t* words) const {
    return philox::uniform(words[0], from, to);
  }
};

struct Normal {
  using Element = float;
  static constexpr int kWords = 2;
  float mean, deviation;

  __device__ float operator()(const std::uint32_t* words) const {
    return fmaf(philox::normal(words[0], words[1]), deviation, mean);
  }
};

struct Integer {
  using Element = std::int64_t;
  static constexpr int kWords = 2;
  std::int64_t from;
  std::uint64_t span;

  __device__ std::int64_t operator()(const std::uint32_t* words) const {
    return philox::integer(words[0], words[1], from, span);
  }
};

template <class Sampler>
constexpr int kPerBlock = 4 / Sampler::kWords;

template <class Sampler>
__global__ void sample(typename Sampler::Element* y, std::int64_t count, const philox::Draw* draw,
                       Sampler sampler) {
  const std::int64_t first = thread_index() * kPerBlock<Sampler>;
  if (first >= count) return;
  const philox::Block block = philox::block(*draw, thread_index());
  Pack<typename Sampler::Element, kPerBlock<Sampler>> values;
#pragma unroll
  for (int i = 0; i < kPerBlock<Sampler>; ++i) {
    values.at[i] = sampler(&block.word[i * Sampler::kWords]);
  }
  store_up_to(y + first, count - first, values);
}

// A block decides eight elements, but a thread takes four and two threads compute the same block:
// the arithmetic hides behind the memory, and half-used sectors would not.
__global__ void dropout(FloatArray y, FloatArray x, std::int64_t count, Dropper dropper,
                        Activation activation) {
  const std::int64_t first = thread_index() * kQuad;
  if (first >= count) return;
  Quad<> values = x.load_up_to<kQuad>(first, count - first);
  const unsigned kept = dropper.kept_of_quad(thread_index());
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    values.at[i] = (kept >> i & 1) != 0 ? activate(values.at[i], activation) * dropper.scale : 0;
  }
  y.store_up_to(first, count - first, values);
}

const philox::Draw* draw_in(const In& draw) { return draw.data<philox::Draw>(); }

template <class Sampler>
void fill(const Random& kernel, const CudaStream& stream, Sampler sampler) {
  const std::int64_t count = kernel.y.numel();
  enqueue(sample<Sampler>, threads(ceil_div(count, kPerBlock<Sampler>)), stream,
          kernel.y.data<typename Sampler::Element>(), count, draw_in(kernel.draw), sampler);
}

}  // namespace
}  // namespace cuda

void run(const Random& kernel, CudaStream& stream) {
  const Scalar a = kernel.a;
  const Scalar b = kernel.b;
  switch (kernel.distribution) {
    case Distribution::uniform:
      cuda::fill(kernel, stream, cuda::Uniform{a.as<float>(), b.as<float>()});
      break;
    case Distribution::normal:
      cuda::fill(kernel, stream, cuda::Normal{a.as<float>(), b.as<float>()});
      break;
    case Distribution::integer:
      const auto from = a.as<std::int64_t>();
      const auto span =
          static_cast<std::uint64_t>(b.as<std::int64_t>()) - static_cast<std::uint64_t>(from);
      cuda::fill(kernel, stream, cuda::Integer{from, span});
      break;
  }
}

void run(const Dropout& kernel, CudaStream& stream) {
  const std::int64_t count = kernel.y.numel();
  cuda::enqueue(cuda::dropout, cuda::threads(ceil_div(count, cuda::kQuad)), stream, kernel.y,
                kernel.x, count, cuda::Dropper(kernel.rule), kernel.activation);
}

}  // namespace reprise::detail
