// Autotuning an LSTM's method. The tuner benchmarks a trial of both passes, and each pass then
// follows the layer's `method`.
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cuda/elementwise/strided_copy.h"
#include "cuda/recurrent/methods.h"
#include "cuda/tuner/choose.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// A forward pass and, if the layer trains, a backward pass with every gradient.
struct Trial {
  static constexpr const char* kName = "lstm_trial";
  Out y, h, c;
  Out dx, dconstant, dweight_ih, dweight_hh, dbias, dh0, dc0;
  In dy;
  LstmLayer layer;
  REPRISE_FIELDS(y, h, c, dx, dconstant, dweight_ih, dweight_hh, dbias, dh0, dc0, dy, layer)

  /// Some tens of times what rounding explains, since a false alarm drops a good kernel.
  float tolerance() const {
    return layer.precision == Precision::fp32   ? 1e-3f
           : layer.precision == Precision::tf32 ? 3e-2f
                                                : 1e-1f;
  }
};

Trial trial_of(const LstmLayer& layer, bool trains) {
  const auto result = [&](const Shape& shape) { return Out{placeholder(shape, layer.weight_hh)}; };
  const auto gradient = [&](const View& operand) {
    return trains && operand.defined() ? result(operand.shape) : Out{};
  };
  Trial trial{.y = result({layer.steps(), layer.batch(), layer.hidden()}),
              .h = result({layer.batch(), layer.hidden()}),
              .c = result({layer.batch(), layer.hidden()}),
              .dx = gradient(layer.x),
              .dconstant = gradient(layer.constant),
              .dweight_ih = gradient(layer.weight_ih),
              .dweight_hh = gradient(layer.weight_hh),
              .dbias = gradient(layer.bias),
              .dh0 = gradient(layer.h0),
              .dc0 = gradient(layer.c0),
              .layer = layer};
  trial.dy = {gradient(trial.y)};
  trial.layer.method = 0;
  return trial;
}

void run_trial(const Trial& trial, const LstmPlan& plan, Composite& composite) {
  LstmLayer layer = trial.layer;
  layer.method = plan.method;
  layer.lengths = {};  // They may not have been computed yet, and they do not change the time.
  const View reserve = trial.dy.defined() ? composite.temporary({plan.reserve_floats}) : View{};
  composite.launch(Lstm{trial.y, trial.h, trial.c, {reserve}, layer});
  if (!trial.dy.defined()) return;
  composite.launch(LstmGradient{.dx = trial.dx,
                                .dconstant = trial.dconstant,
                                .dweight_ih = trial.dweight_ih,
                                .dweight_hh = trial.dweight_hh,
                                .dbias = trial.dbias,
                                .dh0 = trial.dh0,
                                .dc0 = trial.dc0,
                                .dy = trial.dy,
                                .y = {trial.y},
                                .reserve = {{reserve}},
                                .layer = layer});
}

}  // namespace

/// The winner of a trial is never run again. What is wanted of it is its plan.
template <>
struct Routine<Trial> {
  std::size_t scratch_bytes = 0;
  std::function<void(const Trial&, CudaStream&)> run;
  const char* vendor = nullptr;
  LstmPlan plan;
};

namespace {

/// `LstmPlan::method` is a place in this list and in the next.
constexpr const LstmMethod* kMethods[] = {&kCudnnLstm, &kPersistentLstm, &kStepwiseLstm};
constexpr int kStepwise = 2;

template <int kMethod>
MaybeRoutine<Trial> make_trial(const Trial& shaped_like, const CudaStream& stream) {
  const std::optional<std::int64_t> floats = kMethods[kMethod]->reserve(shaped_like.layer, stream);
  if (!floats) return std::nullopt;
  const LstmPlan plan{kMethod, shaped_like.dy.defined() ? *floats : 0};
  Routine<Trial> routine = compose(shaped_like, stream, [plan](const Trial& trial, Composite& to) {
    run_trial(trial, plan, to);
  });
  routine.plan = plan;
  return routine;
}

constexpr Candidate<Trial> kCandidates[] = {
    // cuDNN's release notes let the results vary with the buffers that cuBLAS finds free.
    {{.name = "cudnn_lstm", .repeats = false, .is_vendor = true}, make_trial<0>},
    {{.name = "lstm_persistent", .repeats = true}, make_trial<1>},
    {{.name = "lstm_stepwise", .repeats = true}, make_trial<kStepwise>},
};

// If cuDNN fails after its plan was made, the reserve has a size and layout that are not ours. So
// the forward pass keeps nothing, and the backward pass begins by doing it again.

void run_without_reserve(Lstm kernel, Composite& composite) {
  const View reserve = std::exchange(kernel.reserve, {});
  if (reserve.defined()) composite.enqueue([&](const CudaStream& to) { clear(reserve, to); });
  kernel.layer.method = kStepwise;
  composite.launch(kernel);
}

void run_without_reserve(LstmGradient kernel, Composite& composite, std::int64_t reserve_floats) {
  kernel.layer.method = kStepwise;
  const Shape state{kernel.layer.batch(), kernel.layer.hidden()};
  const Lstm forward{{composite.temporary(kernel.y.shape)},
                     {composite.temporary(state)},
                     {composite.temporary(state)},
                     {composite.temporary({reserve_floats})},
                     kernel.layer};
  composite.launch(forward);
  kernel.reserve = {forward.reserve};
  composite.launch(kernel);
}

MaybeRoutine<Lstm> make_recomputed(const Lstm& shaped_like, const CudaStream& stream) {
  return compose(shaped_like, stream,
                 [](const Lstm& kernel, Composite& to) { run_without_reserve(kernel, to); });
}

MaybeRoutine<LstmGradient> make_recomputed(const LstmGradient& shaped_like,
                                           const CudaStream& stream) {
  const std::int64_t floats = kStepwiseLstm.reserve(shaped_like.layer, stream).value_or(0);
  return compose(shaped_like, stream, [floats](const LstmGradient& kernel, Composite& to) {
    run_without_reserve(kernel, to, floats);
  });
}

template <class Kernel, auto kPass>
MaybeRoutine<Kernel> make_planned(const Kernel& kernel, const CudaStream& stream) {
  const auto make_routine = kMethods[kernel.layer.method]->*kPass;
  const CandidateTraits& planned = kCandidates[kernel.layer.method];
  if (!planned.is_vendor) return make_routine(kernel, stream);
  // Only a ban makes sure that the other pass does without the reserve too.
  MaybeRoutine<Kernel> routine;
  ban_on_failure(planned.name, stream, [&] { routine = make_routine(kernel, stream); });
  return routine;
}

/// Deterministic mode had its say when the plan was made.
template <auto kPass, class Kernel>
Prepared follow_plan(const Kernel& kernel, const CudaStream& stream) {
  const CandidateTraits& planned = kCandidates[kernel.layer.method];
  const Candidate<Kernel> candidates[] = {
      {{planned.name, true, planned.is_vendor}, make_planned<Kernel, kPass>},
      {{"lstm_recomputed", true}, make_recomputed}};
  return choose(kernel, stream, {candidates, planned.is_vendor ? 2u : 1u}, {.benchmarks = false});
}

}  // namespace

std::vector<std::string> lstm_candidate_names() { return names_of(kCandidates); }

}  // namespace cuda

LstmPlan plan_lstm(const LstmLayer& layer, bool trains, CudaStream& stream) {
  const Prepared winner = cuda::choose(cuda::trial_of(layer, trains), stream, cuda::kCandidates);
  return static_cast<const cuda::Routine<cuda::Trial>*>(winner.state.get())->plan;
}

Prepared prepare(const Lstm& kernel, CudaStream& stream) {
  return cuda::follow_plan<&cuda::LstmMethod::forward>(kernel, stream);
}
Prepared prepare(const LstmGradient& kernel, CudaStream& stream) {
  return cuda::follow_plan<&cuda::LstmMethod::backward>(kernel, stream);
}

void run(const Lstm& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }
void run(const LstmGradient& kernel, CudaStream& stream) { cuda::run_chosen(kernel, stream); }

}  // namespace reprise::detail
