// bench_sampled FOLDER: an epoch of GraphSAGE on the graph that peer/sampled.py has written there.
// It prints the seconds of the second epoch, the share of them spent waiting, and the last loss.
#include <reprise/reprise.h>

#include <iostream>

using namespace reprise;

namespace {

struct Sage {
  graph::SageConv conv1, conv2;
  REPRISE_FIELDS(conv1, conv2)
};

void train(const std::filesystem::path& folder) {
  const Tensor x = load_npy(folder / "x.npy"), y = load_npy(folder / "y.npy");
  const graph::NeighborSampler sampler(load_npy(folder / "edges.npy"), x.size(0),
                                       load_npy(folder / "train.npy"), {15, 10}, {.x = x, .y = y});
  data::Loader loader(sampler, {.batch_size = 1024, .shuffle = true});
  const Sage model{{x.size(1), 256}, {256, amax(y).item<std::int64_t>() + 1}};
  nn::Adam adam(model, {.lr = 0.003});
  auto step = compile([&](const graph::SampledBatch& batch) {
    const Tensor h = model.conv2(batch.layers[1], relu(model.conv1(batch.layers[0], batch.x)));
    Tensor loss = cross_entropy(batch.of_targets(h), batch.y);
    adam.update(backward(loss));
    return loss;
  });

  for (const graph::SampledBatch& batch : loader) step(batch);
  const data::LoaderStats first = loader.stats();
  float loss = 0;
  for (const graph::SampledBatch& batch : loader) loss = step(batch).item();
  const double seconds = loader.stats().loop_seconds - first.loop_seconds;
  std::cout << seconds << ' ' << (loader.stats().wait_seconds - first.wait_seconds) / seconds << ' '
            << loss << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: bench_sampled FOLDER");
  train(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
