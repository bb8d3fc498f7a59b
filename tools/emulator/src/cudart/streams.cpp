// The emulated CUDA runtime API: streams, events and synchronisation.
#include <cuda_runtime_api.h>

#include <utility>

#include "runtime/runtime.h"

using namespace reprise::emulator;

namespace {

Event& event_at(Runtime& runtime, cudaEvent_t handle) {
  Event* const event = runtime.events.find(handle);
  require(event != nullptr, cudaErrorInvalidResourceHandle);
  return *event;
}

void wait_for(Runtime& runtime, const VectorClock& point) {
  ++runtime.calls.synchronizations;
  if (point.includes(runtime.latest_graph) &&
      !runtime.scheduler.has_reached(runtime.latest_graph)) {
    ++runtime.calls.drains;
  }
  runtime.check_unsafe_call();
  runtime.synchronize(point);
}

// Pending work is not ready when first asked about, and ready the second time. So the caller's code
// for both answers runs, and a polling loop ends.
void poll(Runtime& runtime, const VectorClock& point, bool& polled) {
  runtime.check_unsafe_call();
  require(std::exchange(polled, true) || runtime.scheduler.has_reached(point), cudaErrorNotReady);
  runtime.synchronize(point);
}

}  // namespace

cudaError_t cudaDeviceSynchronize() {
  return api_call([&](Runtime& runtime) {
    wait_for(runtime, runtime.streams.end_of_device(this_thread().device));
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api_call([&](Runtime& runtime) {
    require(flags == cudaStreamDefault || flags == cudaStreamNonBlocking);
    store_result(stream, runtime.streams.create(this_thread().device, flags == cudaStreamDefault));
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api_call([&](Runtime& runtime) { runtime.streams.destroy(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api_call(
      [&](Runtime& runtime) { wait_for(runtime, runtime.streams.end_of(runtime.stream(stream))); });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return api_call([&](Runtime& runtime) {
    Stream& stream = runtime.stream(handle);
    poll(runtime, runtime.streams.end_of(stream), stream.polled);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return api_call([&](Runtime& runtime) {
    require(flags == cudaEventWaitDefault);
    runtime.streams.wait(runtime.stream(stream), event_at(runtime, event));
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api_call([&](Runtime& runtime) {
    require((flags & ~unsigned{cudaEventBlockingSync | cudaEventDisableTiming}) == 0);
    const bool timed = (flags & cudaEventDisableTiming) == 0;
    store_result(event, runtime.events.add({this_thread().device, timed}));
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api_call([&](Runtime& runtime) {
    require(runtime.events.remove(event), cudaErrorInvalidResourceHandle);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api_call([&](Runtime& runtime) {
    runtime.streams.record(event_at(runtime, event), runtime.stream(stream));
  });
}

// The flag asks a capture for a node that records the event, and is invalid outside one.
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t handle, unsigned flags) {
  if (flags == cudaEventRecordDefault) return cudaEventRecord(event, handle);
  return api_call([&](Runtime& runtime) {
    Stream& stream = runtime.stream(handle);
    require(flags == cudaEventRecordExternal);
    require(event_at(runtime, event).device == stream.device, cudaErrorInvalidResourceHandle);
    require(stream.capture != nullptr, cudaErrorIllegalState);
    Streams::add_node(stream, nullptr, event);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api_call(
      [&](Runtime& runtime) { wait_for(runtime, Streams::point_of(event_at(runtime, event))); });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return api_call([&](Runtime& runtime) {
    Event& event = event_at(runtime, handle);
    poll(runtime, Streams::point_of(event), event.polled);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return api_call([&](Runtime& runtime) {
    const auto milliseconds_at = [&](cudaEvent_t handle) {
      const Event& event = event_at(runtime, handle);
      require(event.recorded && event.timed, cudaErrorInvalidResourceHandle);
      const VectorClock point = Streams::point_of(event);
      require(runtime.scheduler.has_reached(point), cudaErrorNotReady);
      return static_cast<double>(runtime.scheduler.nanoseconds_at(point)) * 1e-6;
    };
    const double from = milliseconds_at(start);
    store_result(milliseconds, static_cast<float>(milliseconds_at(end) - from));
  });
}
