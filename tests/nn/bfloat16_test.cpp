// DType::bfloat16: its rounding, its gradients, files, and models that are converted to it.
#include <bit>

#include "reprise/reprise.h"
#include "support/files.h"
#include "support/replayed.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

constexpr DType kBf16 = DType::bfloat16;

std::vector<std::uint16_t> bits_of(const Tensor& x) {
  std::vector<std::uint16_t> bits;
  const Tensor host = contiguous(x.to(Device::cpu()));
  for (const BFloat16 value : host.span<const BFloat16>()) bits.push_back(value.bits);
  return bits;
}

/// Each pattern of bits, or on the emulator a sample of them.
Tensor every_value() {
  const std::int64_t step = is_emulated() ? 61 : 1;
  const Tensor x = empty({65536 / step / 2, 2}, {.dtype = kBf16});
  std::int64_t bits = 0;
  for (BFloat16& value : x.span<BFloat16>()) {
    value.bits = static_cast<std::uint16_t>(std::exchange(bits, bits + step));
  }
  return on_device(x);
}

TEST(BFloat16, RoundsToNearestEvenAndKeepsWhatIsNotFinite) {
  const auto low_nan = std::bit_cast<float>(0x7F800001);
  const Tensor x = floats({257, 259, 257.01f, -258.99f, 3.4e38f, -kInf, low_nan, 0.1f});
  EXPECT_TRUE(holds(x.to(kBf16), {256, 260, 258, -258, kInf, -kInf, kNan, 0.10009765625}));
  EXPECT_EQ(full({}, 2.5, {.dtype = kBf16}).item<double>(), 2.5);
  EXPECT_TRUE(contains(to_string(floats({1.5}).to(kBf16)), {"1.5", "dtype=bfloat16"}));
}

TEST(BFloat16, PassesThroughFloat32AndCopiesWithoutLoss) {
  const Tensor x = every_value();
  EXPECT_EQ(bits_of(x.to(DType::float32).to(kBf16)), bits_of(x));
  EXPECT_EQ(bits_of(transpose(clone(transpose(x)))), bits_of(x));
}

TEST(BFloat16, FilesKeepItOnlyWhenAsked) {
  const TemporaryFolder folder;
  const Tensor x = every_value();
  for (const std::string name : {"x.safetensors", "x.pt", "x.npz"}) {
    SCOPED_TRACE(name);
    save_tensors({{"x", x}}, folder / name);
    const Tensor widened = load_tensors(folder / name).at("x");
    EXPECT_EQ(widened.dtype(), DType::float32);
    EXPECT_EQ(bits_of(widened.to(kBf16)), bits_of(x));
    const Tensor kept = load_tensors(folder / name, {.keep_bfloat16 = true}).at("x");
    EXPECT_EQ(kept.dtype(), name == "x.npz" ? DType::float32 : kBf16);
    EXPECT_EQ(bits_of(kept.to(kBf16)), bits_of(x));
  }
}

TEST(BFloat16, AKernelCannotReadItAsFloat) {
  const kernels::In view = counting({3}).to(kBf16);
  EXPECT_TRUE(throws([&] { view.data(); }, {"bfloat16 operand", "[3]", "as float32", "to()"}));
  EXPECT_EQ(view.data<BFloat16>(), view.address);
}

TEST(BFloat16, EveryOpPassesAFloat32GradientThroughIt) {
  using Op = std::function<Tensor(const Tensor&)>;
  const Tensor other = noise({4, 6}), ids = int64s({1, 3, 1, 0});
  nn::Lstm lstm(6, 3);
  nn::BatchNorm1d norm(6);
  nn::move_to(lstm, test_device());
  nn::move_to(norm, test_device());
  const std::pair<const char*, Op> ops[] = {
      {"to", [](const Tensor& x) { return x.to(DType::float32); }},
      {"arithmetic", [&](const Tensor& x) { return -(x * x + 1) / (2 + abs(x)) - other; }},
      {"unary", [](const Tensor& x) { return gelu(tanh(x)) + floor(x); }},
      {"where", [](const Tensor& x) { return where(x > 0, x, pow(x, 3)); }},
      {"joins", [&](const Tensor& x) { return cat({pad(x, {1, 0}), x}, 1); }},
      {"indexing", [&](const Tensor& x) { return scatter(index_select(x, 0, ids), 0, ids, 4); }},
      {"reductions", [](const Tensor& x) { return var(x, 0) + sum(x, 0) + max(x, 0).values; }},
      {"lanes", [](const Tensor& x) { return cumsum(x, 1) + softmax(x) + sort(x).values; }},
      {"matmul", [](const Tensor& x) { return matmul(x, transpose(x)); }},
      {"linear", [&](const Tensor& x) { return linear(other, x, select(x, 1, 0)); }},
      {"conv", [](const Tensor& x) { return conv1d(x, reshape(x, {2, 4, 3})); }},
      {"pool", [](const Tensor& x) { return max_pool1d(x, 2); }},
      {"norms",
       [&](const Tensor& x) { return layer_norm(x, x[0], x[1]) + norm(x) + group_norm(x, 2); }},
      {"attention", [](const Tensor& x) { return attention(x, x, x, 2); }},
      {"embedding", [&](const Tensor& x) { return embedding(ids, x); }},
      {"lstm", [&](const Tensor& x) { return lstm(unsqueeze(x, 1)).output; }},
      {"losses", [&](const Tensor& x) { return cross_entropy(x, ids) + mse_loss(x, other); }}};
  const Tensor x = track(noise({4, 6}).to(kBf16).to(DType::float32));
  const Tolerance rounding{.relative = 3e-2, .absolute = 3e-2};
  for (const auto& [name, op] : ops) {
    SCOPED_TRACE(name);
    const Tensor expected = op(x);
    const Tensor expected_gradient = backward(sum(expected))[x];
    for (const auto& [y, dx] : values_and_gradients(x, [&, op = op] { return op(x.to(kBf16)); })) {
      EXPECT_TRUE(is_close(y.to(DType::float32), expected, rounding));
      EXPECT_TRUE(is_close(dx, expected_gradient, rounding));
    }
  }
}

TEST(BFloat16, ACustomOpsResultAndALossMayHaveIt) {
  const Tensor x = track(floats({3}).to(kBf16));
  const Tensor y =
      with_gradient("twice", x.detach() * 2, {x},
                    [](const Tensor& dy, InputGradients& dx) { dx[0] = (2 * dy).to(kBf16); });
  EXPECT_TRUE(same_bits(backward(y)[x], floats({2})));
}

TEST(BFloat16, APlanDoesNotFoldItIntoAFloatKernel) {
  const Tensor x = noise({1, 2, 4, 4}), weight = noise({2, 2, 1, 1});
  const Tensor residual = noise({1, 2, 4, 4}).to(kBf16);
  const auto [eager, replayed] = eager_and_replayed([&] { return conv2d(x, weight) + residual; });
  EXPECT_TRUE(same_bits(replayed, eager));
}

TEST(BFloat16, ProductsReadItAsTheFloat32OfTheSameValues) {
  const std::int64_t long_side = is_emulated() ? 37 : 531;
  for (const std::int64_t rows : {1, 3, 20, 70}) {
    for (const bool flips : {false, true}) {
      SCOPED_TRACE(std::to_string(rows) + (flips ? " rows, transposed" : " rows"));
      const Tensor x = noise({rows, long_side}).to(kBf16);
      const Tensor w =
          (flips ? transpose(noise({99, long_side})) : noise({long_side, 99})).to(kBf16);
      const Tensor wide_x = x.to(DType::float32), wide_w = w.to(DType::float32);
      for (const InstructionSet set : supported_instruction_sets()) {
        if (test_device().is_cuda() && set != instruction_set()) continue;
        set_instruction_set(set);
        for (const Tensor& y : {matmul(x, w), matmul(wide_x, w), matmul(x, wide_w)}) {
          EXPECT_TRUE(is_close(y, matmul(wide_x, wide_w), {1e-5, 2e-4}));
        }
      }
    }
  }
}

struct Tagger {
  nn::Embedding table{50, 16};
  nn::Conv1d mix{16, 16, 1};
  nn::TransformerEncoderLayer block{16, 2, {.dim_feedforward = 32}};
  nn::Lstm lstm{16, 8};
  nn::Linear head{8, 5};
  REPRISE_FIELDS(table, mix, block, lstm, head)

  Tensor operator()(const Tensor& ids) const {
    return head(lstm(block(transpose(mix(transpose(table(ids), 1, 2)), 1, 2))).output);
  }
};

TEST(ConvertTo, HalvesAModelAndServesThroughACompiledStepAndAFile) {
  const EvalMode serving;
  Tagger model;
  nn::move_to(model, test_device());
  const Tensor ids = on_device(randint({3, 2}, 0, 50));
  auto step = compile([&] { return model(ids); });
  for (int call = 0; call < 3; ++call) step();
  const Tensor exact = model(ids);

  nn::convert_to(model, kBf16);
  for (const auto& [name, x] : nn::state_dict(model)) {
    EXPECT_EQ(x.dtype(), x.rank() > 1 ? kBf16 : DType::float32) << name;
  }
  const Tensor converted = model(ids);
  EXPECT_TRUE(is_close(converted, exact, {2e-2, 1e-2}));
  EXPECT_FALSE(same_bits(converted, exact));
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(same_bits(step(), converted));

  const TemporaryFolder folder;
  nn::save(model, folder / "model.safetensors");
  Tagger loaded;
  nn::move_to(loaded, test_device());
  nn::load(loaded, folder / "model.safetensors");
  EXPECT_EQ(loaded.head.weight.value().dtype(), DType::float32);
  EXPECT_TRUE(is_close(loaded(ids), converted, {1e-4, 1e-5}));
  nn::convert_to(model, DType::float32);
  EXPECT_TRUE(same_bits(model(ids), loaded(ids)));
}

TEST(ConvertTo, RefusesToTrainOrToMakeIntegers) {
  nn::Linear layer(3, 2);
  nn::move_to(layer, test_device());
  nn::Adam adam(layer);
  EXPECT_TRUE(throws([&] { nn::convert_to(layer, DType::int32); }, {"convert_to", "int32"}));
  nn::convert_to(layer, kBf16);
  const Tensor bias = clone(layer.bias.value());
  EXPECT_TRUE(throws([&] { adam.update(backward(sum(layer(noise({4, 3}))))); },
                     {"weight", "bfloat16", "convert_to"}));
  EXPECT_TRUE(same_bits(layer.bias.value(), bias));
  EXPECT_EQ(adam.steps(), 0);
}

}  // namespace
}  // namespace reprise::test
