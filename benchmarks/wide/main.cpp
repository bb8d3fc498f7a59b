// bench_wide: runs the cases that peer/wide/ draws. It answers each line of its input with one
// line:
//
//   list               the subjects' names
//   load FOLDER        reads case.safetensors, runs it once, and writes result.safetensors
//   time MODE SECONDS  the seconds of each call, in one of the modes of `Loaded::call_in`
//
// An answer begins with "ok" or "error".
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <iterator>
#include <numeric>
#include <sstream>

#include "wide/subject.h"

namespace bench::wide {
namespace {

constexpr int kCompileWarmupCalls = 3;  // Two recordings, and the first replay.

std::vector<std::int64_t> numbers_in(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::int64_t>(words), {}};
}

/// A copy of x whose axes lie in memory in the order of `strides`.
Tensor laid_out(const Tensor& x, const Strides& strides) {
  std::vector<std::int64_t> order(x.rank()), back(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](auto axis) { return strides[axis]; });
  for (int i = 0; i < x.rank(); ++i) back[order[i]] = i;
  return permute(clone(contiguous(permute(x, order))), back);
}

/// The same images, in the layout that a convolution gives its result.
Tensor convolved(const Tensor& x) {
  const std::int64_t channels = x.size(1);
  const Tensor y = x.rank() == 3 ? conv1d(x, ones({channels, channels, 3}), {}, {.padding = 1})
                                 : conv2d(x, ones({channels, channels, 3, 3}), {}, {.padding = 1});
  return laid_out(x, y.strides());
}

class Loaded {
 public:
  Loaded(const Subjects& subjects, const std::filesystem::path& folder) {
    const TensorMap given = load_tensors(folder / "case.safetensors");
    const Metadata about = load_metadata(folder / "case.safetensors");
    call_ = {.tensors = {}, .numbers = numbers_in(about.at("numbers")), .folder = folder};
    for (std::string name; given.contains(name = fmt::format("input.{}", call_.tensors.size()));) {
      const std::string& layout = about.at(name);
      const Tensor& x = given.at(name);
      call_.tensors.push_back(layout == "convolved" ? convolved(x)
                                                    : laid_out(x, numbers_in(layout)));
    }
    tracked_ = call_;
    for (const std::int64_t i : numbers_in(about.at("tracked")))
      tracked_.tensors.at(i) = track(call_[i]);

    subject_ = subjects.at(about.at("subject"))(call_);
    TensorMap weights;
    for (const auto& [name, x] : given) {
      if (name.starts_with("weight.")) weights[name.substr(name.find('.') + 1)] = x;
    }
    if (subject_.model) nn::load_state_dict(*subject_.model, weights);
    save_tensors(first_results(given), folder / "result.safetensors");
  }

  std::vector<double> time(const std::string& mode, double seconds) {
    using Clock = std::chrono::steady_clock;
    if (!calls_.contains(mode)) calls_[mode] = call_in(mode);
    const std::function<void()>& call = calls_[mode];
    std::vector<double> times;
    double total = 0;
    while (times.size() < 2 || total < seconds) {
      const Clock::time_point start = Clock::now();
      call();
      times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
      total += times.back();
    }
    return times;
  }

 private:
  /// What the peer compares with its own results. A whole model leaves its dropout out for that.
  TensorMap first_results(const TensorMap& given) {
    const EvalMode mode(subject_.loss != nullptr);
    const Tensor output = subject_.forward(tracked_);
    TensorMap results{{"output", output.detach()}};
    if (subject_.loss) results["loss"] = subject_.loss(output.detach(), call_);
    if (!given.contains("upstream")) return results;

    upstream_ = laid_out(given.at("upstream"), output.strides());
    const Gradients gradients = backward(output, {.gradient = upstream_});
    for (std::size_t i = 0; i < tracked_.tensors.size(); ++i) {
      if (tracked_[i].requires_grad()) results[fmt::format("input.{}", i)] = gradients[tracked_[i]];
    }
    if (!subject_.model) return results;
    for (const auto& [name, parameter] : nn::parameters(*subject_.model)) {
      results["weight." + name] = gradients[parameter];
    }
    return results;
  }

  std::function<void()> call_in(const std::string& mode) {
    if (mode == "forward") {
      return [this] {
        const NoGrad no_grad;
        subject_.forward(call_);
      };
    }
    if (mode == "gradients") {
      // `values` makes an embedding's gradient dense, as the peer's is.
      return [this] {
        std::ignore = backward(subject_.forward(tracked_), {.gradient = upstream_}).values();
      };
    }
    if (mode == "inference") {
      return step([this](const Call& batch) {
        const NoGrad no_grad;
        const EvalMode evaluating;
        return subject_.forward(batch);
      });
    }
    if (mode != "eager" && mode != "compiled") throw Error("there is no mode " + mode);
    const auto train = [this](const Call& batch) {
      Tensor loss = subject_.loss(subject_.forward(batch), batch);
      subject_.optimizer->update(backward(loss));
      return loss;
    };
    return step(train, {.enabled = mode == "compiled"});
  }

  /// The batch is an argument of the step, as it would be in a loop.
  std::function<void()> step(const Forward& body, const CompileOptions& options = {}) {
    auto compiled = compile(
        [body](const Tensor& x, const Tensor& y) { return body({{x, y}, {}, {}}); }, options);
    auto call = [this, owned = std::make_shared<decltype(compiled)>(std::move(compiled))] {
      (*owned)(call_[0], call_[1]);
    };
    for (int i = 0; i < kCompileWarmupCalls; ++i) call();
    return call;
  }

  Call call_, tracked_;
  Subject subject_;
  Tensor upstream_;
  std::map<std::string, std::function<void()>> calls_;
};

class Server {
 public:
  Server() {
    for (const auto table : {op_subjects, composed_subjects, layer_subjects, graph_subjects,
                             model_subjects, data_subjects}) {
      subjects_.merge(table());
    }
  }

  std::string answer(const std::string& request) {
    std::istringstream words(request);
    std::string command, rest;
    words >> command >> std::ws;
    if (command == "list") {
      for (const auto& subject : subjects_) rest += " " + subject.first;
    } else if (command == "load" && std::getline(words, rest)) {
      loaded_.reset();
      empty_cache(Device::cpu());
      loaded_.emplace(subjects_, rest);
    } else if (double seconds = 0; command == "time" && loaded_ && words >> rest >> seconds) {
      return fmt::format("{}", fmt::join(loaded_->time(rest, seconds), " "));
    } else {
      throw Error("expected list, load FOLDER or, after a load, time MODE SECONDS");
    }
    return rest;
  }

 private:
  Subjects subjects_;
  std::optional<Loaded> loaded_;
};

}  // namespace
}  // namespace bench::wide

int main() {
  bench::wide::Server server;
  for (std::string request; std::getline(std::cin, request);) {
    std::string answer;
    try {
      answer = "ok " + server.answer(request);
    } catch (const std::exception& error) {
      answer = std::string("error ") + error.what();
      std::ranges::replace(answer, '\n', ' ');
    }
    std::cout << answer << '\n' << std::flush;
  }
}
