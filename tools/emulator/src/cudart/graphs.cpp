// The emulated CUDA runtime API: stream capture and CUDA graphs.
#include <cuda_runtime_api.h>

#include "runtime/runtime.h"

using namespace reprise::emulator;

namespace {

template <class Handle, class Object>
Object& object_at(Handles<Handle, Object>& handles, Handle handle) {
  Object* const object = handles.find(handle);
  require(object != nullptr);
  return *object;
}

}  // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return api_call(
      [&](Runtime& runtime) { runtime.streams.begin_capture(runtime.stream(stream), mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return api_call([&](Runtime& runtime) {
    store_result(graph, nullptr);
    *graph = runtime.graphs.add(runtime.streams.end_capture(runtime.stream(stream)));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return api_call([&](Runtime& runtime) {
    const Capture* const capture = runtime.stream(stream).capture.get();
    store_result(status, capture == nullptr     ? cudaStreamCaptureStatusNone
                         : capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                                : cudaStreamCaptureStatusActive);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return api_call([&](Runtime& runtime) {
    require(flags == 0);
    store_result(executable, runtime.executable_graphs.add(
                                 {object_at(runtime.graphs, graph), runtime.scheduler}));
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return api_call([&](Runtime& runtime) {
    ++runtime.calls.graph_launches;
    ExecutableGraph& graph = object_at(runtime.executable_graphs, executable);
    for (const auto& [handle, point] : runtime.streams.launch(graph, runtime.stream(stream))) {
      Event& event = object_at(runtime.events, handle);
      event = {.device = event.device, .timed = event.timed, .recorded = true, .point = point};
    }
    runtime.latest_graph = runtime.scheduler.end_of(runtime.stream(stream).queue);
    if (runtime.launched_graphs != nullptr) runtime.launched_graphs->push_back(graph.outline());
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api_call([&](Runtime& runtime) { require(runtime.graphs.remove(graph)); });
}

// Launches that are still queued go on.
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return api_call([&](Runtime& runtime) {
    object_at(runtime.executable_graphs, executable).retire_queues(runtime.scheduler);
    runtime.executable_graphs.remove(executable);
  });
}
