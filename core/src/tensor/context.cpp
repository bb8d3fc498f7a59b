// The thread-local context, and the scope guards that change it.
#include "tensor/context.h"

#include <unistd.h>

#include <utility>

#include "compile/recorder.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/modes.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise {

constinit thread_local detail::Context detail::context;

using detail::context;
using detail::Mode;

namespace {

/// This function runs before the program's static objects are made, which may already train.
[[gnu::constructor(101)]] void let_main_thread_train() {
  if (gettid() == getpid()) context.mode = Mode::training;
}

}  // namespace

NoGrad::NoGrad(bool active) : previous_(std::exchange(context.grad_enabled, !active)) {}
NoGrad::~NoGrad() { context.grad_enabled = previous_; }

detail::UseMode::UseMode(Mode mode) : previous_(std::exchange(context.mode, mode)) {}
detail::UseMode::~UseMode() { context.mode = previous_; }

EvalMode::EvalMode(bool active) : scope_(active ? Mode::evaluation : Mode::training) {}
TrainMode::TrainMode() : scope_(Mode::training) {}

bool is_grad_enabled() { return context.grad_enabled; }
bool is_training() { return detail::trains("is_training"); }

Mode detail::current_mode() { return context.mode; }

bool detail::trains(const char* op) {
  if (context.mode != Mode::unstated) return context.mode == Mode::training;
  fail(
      "{}: it is not known whether to train or to evaluate, since a new thread and a loader's "
      "dataset start without a mode. State it there, before the call: `const EvalMode evaluation;` "
      "to serve or evaluate, or `const TrainMode training;` to train or augment.",
      op);
}

detail::Unrecorded::Unrecorded()
    : recorder_(std::exchange(context.recorder, nullptr)), hidden_(context.hidden_recorder) {
  if (recorder_ != nullptr) context.hidden_recorder = recorder_;
}

detail::Unrecorded::~Unrecorded() {
  context.recorder = recorder_;
  context.hidden_recorder = hidden_;
}

void detail::refuse_in_compiled_step(const char* what) {
  if (context.recorder == nullptr) return catch_up_with_step();
  fail(
      "{}: cannot be called inside a compiled step, whose ops have yet to run. Call it before or "
      "after the step.",
      what);
}

void detail::refuse_in_static_step(const char* what) {
  if (context.recorder == nullptr || !context.recorder->is_static()) return;
  fail(
      "{}: cannot be called inside a compiled step with assume_static, whose replays would not "
      "repeat it. Call it before or after the step, or leave out assume_static.",
      what);
}

}  // namespace reprise
