// Makes a batch under its own random seeds, and starts its asynchronous upload from pinned memory.
#include "loader/batch_maker.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/thread_scopes.h"
#include "reprise/core/modes.h"
#include "reprise/core/profiler.h"
#include "reprise/core/random.h"
#include "reprise/kernels/detail/system.h"

namespace reprise::detail {
namespace {

/// While a Job lives, a dataset finds the same thread state on the loop's thread as on a worker.
class Job final : public BatchJob {
 public:
  Job(const BatchRecipe& recipe, Device device, const std::atomic<bool>& called_off)
      : recipe_(recipe), device_(device), called_off_(called_off) {}

  data::Indices indices() const override { return recipe_.indices; }

  bool begin_sample(std::size_t position) override {
    generator_.set_state({.seed = recipe_.sample_seeds[position]});
    return !called_off_.load(std::memory_order_relaxed);
  }

  void begin_batch() override {
    generator_.set_state({.seed = recipe_.batch_seed});
    pinning_.emplace(device_);
  }

 private:
  const BatchRecipe& recipe_;
  Device device_;
  const std::atomic<bool>& called_off_;

  Generator generator_{0};
  UseGenerator use_generator_{generator_};
  NoGrad no_grad_;
  UseMode mode_{Mode::unstated};  // The loop's mode may change during prefetching.
  Profiler::Pause unprofiled_;
  std::optional<PinNewTensors> pinning_;
};

/// Replaces each tensor of a batch with one on the device.
class Mover final : public FieldVisitor {
 public:
  explicit Mover(Device device) : device_(device) {}

  /// Starts the copies that fill the tensors on the device.
  std::unique_ptr<Upload> start() {
    if (copies_.empty()) return nullptr;
    auto upload = std::make_unique<Upload>();
    upload->held = std::move(held_);
    upload->transfer = std::make_unique<cuda::Transfer>(device_.index(), copies_);
    return upload;
  }

 private:
  void on_tensor(Tensor& x) override {
    if (!x.defined() || x.device() == device_) return;
    if (x.device().is_cuda() || x.numel() == 0) {
      x = x.to(device_);
      return;
    }
    const Tensor from = staged(x);
    x = allocate("Loader", from.shape(), from.strides(), from.dtype(), device_);
    copies_.push_back({.to = kernels::Out(x).address,
                       .from = kernels::In(from).address,
                       .bytes = x.numel() * size_of(x.dtype())});
    held_.insert(held_.end(), {from, x});
  }

  /// x in pinned memory and without gaps. What the job has made is that already, as a rule.
  Tensor staged(const Tensor& x) const {
    const Strides strides = dense_strides(x);
    if (is_pinned(*TensorAccess::storage(x)) && strides == x.strides()) return x;
    const PinNewTensors pinning(device_);
    Tensor copy = allocate("Loader", x.shape(), strides, x.dtype(), Device::cpu());
    copy_into("Loader", copy, x);
    return copy;
  }

  Device device_;
  std::vector<cuda::Transfer::Copy> copies_;
  std::vector<Tensor> held_;
};

class Stopwatch {
 public:
  BatchCost cost() const {
    const double wall = std::chrono::duration<double>(Clock::now() - start_).count();
    const system::ThreadUsage usage = system::thread_usage();
    const double computing = std::min(wall, usage.cpu_seconds - usage_.cpu_seconds);
    // A thread that never slept lost the rest to other threads: no reason for more workers.
    return {wall, computing, usage.sleeps > usage_.sleeps ? wall - computing : 0};
  }

 private:
  using Clock = std::chrono::steady_clock;

  system::ThreadUsage usage_ = system::thread_usage();
  Clock::time_point start_ = Clock::now();
};

}  // namespace

BatchMaker::BatchMaker(std::unique_ptr<const BatchSource> source,
                       const data::LoaderOptions& options)
    : source_(std::move(source)),
      dataset_size_(source_->size()),
      sampler_(dataset_size_, options),
      device_(options.device) {}

void BatchMaker::check_size() const {
  if (source_->size() == dataset_size_) return;
  fail("Loader: the dataset had {} samples and now has {}. Make a new loader for it.",
       dataset_size_, source_->size());
}

MadeBatch BatchMaker::make(const data::LoaderPosition& position,
                           const std::atomic<bool>& called_off, bool timed) const noexcept {
  try {
    const BatchRecipe recipe = sampler_.recipe(position);
    if (!timed) return make(recipe, called_off);
    const Stopwatch stopwatch;
    MadeBatch made = make(recipe, called_off);
    made.cost = stopwatch.cost();
    return made;
  } catch (...) {
    return {.error = std::current_exception()};
  }
}

MadeBatch BatchMaker::make(const BatchRecipe& recipe, const std::atomic<bool>& called_off) const {
  Job job(recipe, device_, called_off);
  MadeBatch made;
  made.batch = source_->make(job);
  if (made.batch == nullptr) return made;

  Mover mover(device_);
  made.batch->accept(mover);
  made.upload = mover.start();
  return made;
}

}  // namespace reprise::detail
