#include <reprise/reprise.h>

#include <iostream>

using namespace reprise;

struct Mlp {
  nn::Linear hidden{2, 32}, output{32, 2};
  REPRISE_FIELDS(hidden, output)

  Tensor operator()(const Tensor& x) const { return output(relu(hidden(x))); }
};

int main() {
  const Device device = Device::best();
  const Tensor x = randn({512, 2}, {.device = device});
  const Tensor labels = (sum(square(x), 1) < 1.4).to(DType::int64);  // Inside a circle?

  Mlp model;
  nn::move_to(model, device);
  nn::Adam adam(model, {.lr = nn::cosine(0.05, 500)});

  auto step = compile([&] {  // Forward, backward and update, replayed from a plan.
    Tensor loss = cross_entropy(model(x), labels);
    adam.update(backward(loss));
    return loss;
  });

  const Profiler profiler;
  for (int i = 0; i < 500; ++i) step();
  std::cout << banner(device) << '\n' << profiler.profile().table(3);
  std::cout << "accuracy " << mean(argmax(model(x), 1) == labels).item() << '\n';
}
