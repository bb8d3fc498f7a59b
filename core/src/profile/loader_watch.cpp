// Reports a data loader's waits and batch times to the profiler.
#include "profile/collector.h"
#include "reprise/core/detail/profiling.h"
#include "reprise/kernels/detail/probes.h"
#include "tensor/context.h"

namespace reprise::detail {

double LoaderWatch::now() const { return collector_ != nullptr ? collector_->now() : 0; }

void LoaderWatch::add_batch(double start) const {
  if (collector_ != nullptr) collector_->add_batch(start);
}

void LoaderWatch::add_cost(double computing_seconds, double asleep_seconds) const {
  if (collector_ != nullptr) collector_->add_batch_cost(computing_seconds, asleep_seconds);
}

LoaderWait::LoaderWait() {
  Collector* collector = context.active_collector();
  if (collector == nullptr) return;
  watch_.collector_ = collector->shared_from_this();
  cuda::push_range("loader wait");
  collector->begin_wait();
  start_ = collector->now();
}

LoaderWait::~LoaderWait() {
  if (!watch_) return;
  watch_.collector_->end_wait(start_, workers_);
  cuda::pop_range();
}

}  // namespace reprise::detail
