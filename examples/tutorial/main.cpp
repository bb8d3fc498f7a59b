#include <reprise/reprise.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <iostream>

using namespace reprise;

namespace {

constexpr std::int64_t kPoints = 64, kHidden = 128, kLatent = 4;
constexpr double kNoise = 0.1;

// Noisy sine waves of random frequency and phase, as [count, kPoints].
Tensor make_waves(std::int64_t count) {
  const Tensor time = linspace(0, 1, kPoints);
  const Tensor frequency = uniform({count, 1}, 6, 18);
  const Tensor phase = uniform({count, 1}, 0, 6.28);
  return sin(frequency * time + phase) + kNoise * randn({count, kPoints});
}

struct Vae {
  nn::Linear encoder{kPoints, kHidden}, to_mean{kHidden, kLatent}, to_log_var{kHidden, kLatent};
  nn::Sequential decoder{nn::Linear(kLatent, kHidden), nn::Gelu{}, nn::Linear(kHidden, kPoints)};
  REPRISE_FIELDS(encoder, to_mean, to_log_var, decoder)

  struct Result {
    Tensor rebuilt, divergence;
  };

  Result operator()(const Tensor& x) const {
    const Tensor h = gelu(encoder(x));
    const Tensor mu = to_mean(h), log_var = to_log_var(h);
    Tensor z = mu;
    if (is_training()) z += exp(log_var / 2) * randn(mu.shape(), {.device = mu.device()});
    return {decoder(z), mean(sum(square(mu) + exp(log_var) - log_var - 1, 1)) / 2};
  }
};

void evaluate(const Vae& model, const Tensor& waves, std::int64_t epoch) {
  const NoGrad no_grad;
  const EvalMode evaluation;
  const Profiler::Pause pause;
  const float error = mse_loss(model(waves).rebuilt, waves).item();
  std::cout << "epoch " << epoch << ": error " << error << '\n';
}

void train() {
  const Device device = Device::best();
  std::cout << banner(device) << '\n';
  const Tensor held_out = make_waves(512).to(device);
  data::Loader loader(data::TensorDataset{make_waves(8192)},
                      {.batch_size = 128, .shuffle = true, .device = device});
  Vae model;
  nn::move_to(model, device);
  nn::Adam adam(model, {.lr = nn::cosine(1e-2, 30 * loader.size(), 1e-4)});

  auto step = compile([&](const Tensor& x) {
    const auto [rebuilt, divergence] = model(x);
    const Tensor misfit = mean(sum(square(rebuilt - x), 1)) / (2 * kNoise * kNoise);
    const double ramp = std::min(1.0, static_cast<double>(adam.steps()) / 500);
    adam.update(backward(misfit + ramp * divergence));
  });

  const std::filesystem::path folder = "runs/tutorial", file = folder / "checkpoint.safetensors";
  std::filesystem::create_directories(folder);
  nn::Checkpoint checkpoint;
  checkpoint.add_model("model", model).add("adam", adam).add("loader", loader);
  if (std::filesystem::exists(file)) checkpoint.load(file);

  const Profiler profiler;
  evaluate(model, held_out, loader.position().epoch);
  for (int i = 0; i < 10; ++i) {
    for (const auto& [x] : loader) step(x);
  }
  evaluate(model, held_out, loader.position().epoch);
  std::cout << profiler.profile().table(3) << profiler.diagnose();

  checkpoint.save(file);
  nn::save(model, folder / "weights.pt");
}

}  // namespace

int main() {
  try {
    train();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
