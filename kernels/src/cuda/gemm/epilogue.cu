// The split-K reduction: adds up the parts of a product, and applies the bias and the activation.
#include "cuda/gemm/epilogue.cuh"

#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/float_array.cuh"
#include "cuda/runtime/launch.cuh"

namespace reprise::detail::cuda {
namespace {

/// The results of split products are small, and need every thread they can get.
constexpr std::int64_t kLeastForQuads = 1 << 16;

template <int kWidth>
__global__ void add_parts(float* y, std::int64_t size, Divider width, const float* parts,
                          std::int64_t count, Epilogue epilogue) {
  const std::int64_t i = thread_index() * kWidth;
  if (i >= size) return;
  Pack<float, kWidth> sum{};
#pragma unroll 8
  for (std::int64_t part = 0; part < count; ++part) {
    const Pack<float, kWidth> terms = load_pack<kWidth>(parts + part * size + i);
#pragma unroll
    for (int j = 0; j < kWidth; ++j) sum.at[j] += terms.at[j];
  }
  std::int64_t row = i;
  const std::int64_t column = width.peel(row);
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    sum.at[j] = activate(sum.at[j] + bias_at(epilogue, column + j), epilogue.activation);
  }
  store_pack(y + i, sum);
}

template <int kWidth>
__global__ void add_bias(FloatArray y, std::int64_t size, Divider width, FloatArray bias,
                         Activation activation) {
  const std::int64_t i = thread_index() * kWidth;
  if (i >= size) return;
  Pack<float, kWidth> values = y.load<kWidth>(i);
  std::int64_t row = i;
  const std::int64_t column = width.peel(row);
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    values.at[j] = activate(values.at[j] + (bias.exists() ? bias[column + j] : 0), activation);
  }
  y.store(i, values);
}

}  // namespace

void finish_in_place(const Out& y, const In& bias, Activation activation,
                     const CudaStream& stream) {
  if (!bias.defined() && activation == Activation::none) return;
  const bool in_quads = y.shape.back() % kQuad == 0 && FloatArray(y).moves_in_quads();
  enqueue(in_quads ? add_bias<kQuad> : add_bias<1>, threads(y.numel() / (in_quads ? kQuad : 1)),
          stream, y, y.numel(), Divider(y.shape.back()), bias, activation);
}

void finish(const Out& y, const float* parts, std::int64_t count, Epilogue epilogue,
            const CudaStream& stream) {
  const bool in_quads = y.numel() >= kLeastForQuads && y.shape.back() % kQuad == 0 &&
                        is_aligned(y.address) && is_aligned(parts);
  enqueue(in_quads ? add_parts<kQuad> : add_parts<1>, threads(y.numel() / (in_quads ? kQuad : 1)),
          stream, y.data(), y.numel(), Divider(y.shape.back()), parts, count, epilogue);
}

}  // namespace reprise::detail::cuda
