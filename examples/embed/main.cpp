// Reprise inside a service: it trains a small model, loads the weights from memory, and serves one
// const model from four threads. Given a file of weights, it skips the training.
#include <reprise/reprise.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <future>
#include <iostream>
#include <span>
#include <string>
#include <vector>

namespace {

using namespace reprise;

// A request is 64 readings, in eight groups. Its answer is the group with the largest sum.
constexpr int kGroups = 8;
constexpr int kReadings = 64;
constexpr int kHidden = 128;

constexpr int kThreads = 4;
constexpr int kRequests = 2000;
constexpr double kLeastAccuracy = 0.9;

struct Classifier {
  nn::Linear first{kReadings, kHidden}, second{kHidden, kHidden}, output{kHidden, kGroups};
  REPRISE_FIELDS(first, second, output)

  Tensor operator()(const Tensor& x) const { return output(relu(second(relu(first(x))))); }
};

Tensor right_answers(const Tensor& x) {
  return argmax(sum(reshape(x, {x.size(0), kGroups, kReadings / kGroups}), 2), 1);
}

/// Returns the weights as the bytes of a safetensors file.
std::vector<std::byte> train(Device device) {
  constexpr int kSteps = 1000;
  constexpr int kBatch = 128;
  Classifier model;
  nn::move_to(model, device);
  nn::Adam adam(model, {.lr = nn::cosine(3e-3, kSteps)});
  auto step = compile([&] {
    const Tensor x = randn({kBatch, kReadings}, {.device = device});
    adam.update(backward(cross_entropy(model(x), right_answers(x))));
  });
  for (int i = 0; i < kSteps; ++i) step();
  return tensors_to_bytes(nn::state_dict(model));
}

/// Any number of threads may call one service, with no lock.
class Service {
 public:
  Service(const TensorMap& weights, Device device) : device_(device) {
    nn::move_to(model_, device);
    nn::load_state_dict(model_, weights);
  }

  /// A score for each group.
  std::vector<float> score(std::span<const float> readings) const {
    // Modes belong to a thread, so each call sets its own.
    const NoGrad no_grad;
    const EvalMode evaluation;
    return model_(tensor(readings, {1, kReadings}, device_)).to_vector();
  }

 private:
  Classifier model_;
  Device device_;
};

struct Replies {
  std::vector<std::vector<float>> scores;
  std::vector<double> microseconds;
};

/// Sends the requests one at a time.
Replies send(const Service& service, std::span<const float> requests) {
  Replies replies;
  for (; !requests.empty(); requests = requests.subspan(kReadings)) {
    const auto start = std::chrono::steady_clock::now();
    replies.scores.push_back(service.score(requests.first(kReadings)));
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    replies.microseconds.push_back(time.count());
  }
  return replies;
}

void check_accuracy(const Replies& replies, const Tensor& requests) {
  const Tensor answers = argmax(tensor(replies.scores), 1);
  const float accuracy = mean(answers == right_answers(requests)).item();
  std::cout << "accuracy " << accuracy << '\n';
  if (accuracy < kLeastAccuracy) throw Error("too many answers are wrong.");
}

void report_latency(std::vector<double> microseconds) {
  std::ranges::sort(microseconds);
  std::cout << "latency " << microseconds[microseconds.size() / 2] << " us\n";
}

void check_threads(const Service& service, std::span<const float> requests, const Replies& alone) {
  std::vector<std::future<Replies>> clients(kThreads);
  for (auto& client : clients) {
    client = std::async(std::launch::async, [&] { return send(service, requests); });
  }
  for (auto& client : clients) {
    if (client.get().scores != alone.scores) throw Error("a thread got other scores.");
  }
  std::cout << kThreads << " threads got the same scores as one, for " << kRequests
            << " requests each\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::cerr << "usage: embed [WEIGHTS]\n";
    return 2;
  }
  const Device device = Device::best();
  std::cout << banner(device) << '\n';
  const Service service(argc == 2 ? load_tensors(argv[1]) : tensors_from_bytes(train(device)),
                        device);
  service.score(std::vector<float>(kReadings));  // On a GPU the first call also picks kernels.
  std::cout << "ready\n" << std::flush;

  const Tensor requests = randn({kRequests, kReadings});
  const std::vector<float> readings = requests.to_vector();
  const Replies alone = send(service, readings);
  check_accuracy(alone, requests);
  report_latency(alone.microseconds);
  check_threads(service, readings, alone);
} catch (const std::exception& error) {
  std::cerr << "embed: " << error.what() << '\n';
  return 1;
}
