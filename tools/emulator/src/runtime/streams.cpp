// Turns stream and event calls into scheduler dependencies, or into graph nodes during capture.
#include "runtime/streams.h"

#include <utility>

#include "runtime/api_error.h"

namespace reprise::emulator {

cudaStream_t Streams::create(int device, bool blocking) {
  return streams_.add({device, blocking, scheduler_.add_queue(device)});
}

// Work that is still queued goes on.
void Streams::destroy(cudaStream_t handle) {
  const Stream* const stream = streams_.find(handle);
  require(stream != nullptr, cudaErrorInvalidResourceHandle);
  if (stream->capture) violate(*stream->capture, cudaErrorStreamCaptureUnsupported);
  scheduler_.retire_queue(stream->queue);
  streams_.remove(handle);
}

Stream& Streams::at(cudaStream_t handle, int current_device) {
  if (handle == nullptr || handle == cudaStreamLegacy) {
    if (!legacy_.contains(current_device)) {
      legacy_.emplace(current_device,
                      Stream{current_device, false, scheduler_.add_queue(current_device)});
    }
    return legacy_.at(current_device);
  }
  Stream* const stream = streams_.find(handle);
  require(stream != nullptr, cudaErrorInvalidResourceHandle);
  return *stream;
}

void Streams::submit(Stream& stream, Work work) {
  auto shared = std::make_shared<const Work>(std::move(work));
  if (!stream.capture) {
    order_with_legacy(stream);
    stream.polled = false;
    scheduler_.submit(stream.queue, std::move(shared));
    return;
  }
  add_node(stream, std::move(shared), nullptr);
}

void Streams::add_node(Stream& stream, std::shared_ptr<const Work> work, cudaEvent_t event) {
  require(!stream.capture->invalidated, cudaErrorStreamCaptureInvalidated);
  auto& nodes = stream.capture->graph.nodes;
  NodeSet dependencies = std::exchange(stream.frontier, {nodes.size()});
  nodes.push_back({std::move(work), stream.branch, std::move(dependencies), event});
}

ExecutableGraph::Records Streams::launch(ExecutableGraph& graph, Stream& stream) {
  if (stream.capture) violate(*stream.capture, cudaErrorStreamCaptureUnsupported);
  order_with_legacy(stream);
  stream.polled = false;
  return graph.launch(stream.queue, scheduler_);
}

void Streams::record(Event& event, Stream& stream) {
  require(event.device == stream.device, cudaErrorInvalidResourceHandle);
  if (!stream.capture) order_with_legacy(stream);
  event = {.device = event.device,
           .timed = event.timed,
           .recorded = true,
           .point = scheduler_.end_of(stream.queue),
           .capture = stream.capture,
           .frontier = stream.frontier};
}

void Streams::wait(Stream& stream, const Event& event) {
  if (!event.recorded) return;
  if (!event.capture) {
    if (stream.capture) violate(*stream.capture, cudaErrorStreamCaptureIsolation);
    scheduler_.wait(stream.queue, event.point);
    return;
  }
  Capture& capture = *event.capture;
  require(!capture.branches.empty(), cudaErrorCapturedEvent);
  if (is_legacy(stream)) violate(capture, cudaErrorStreamCaptureImplicit);
  if (!stream.capture) {
    stream.capture = event.capture;
    stream.branch = capture.graph.branch_count++;
    capture.branches.push_back(&stream);
  }
  if (stream.capture != event.capture) violate(*stream.capture, cudaErrorStreamCaptureMerge);
  stream.frontier.insert(event.frontier.begin(), event.frontier.end());
}

VectorClock Streams::end_of(Stream& stream) {
  if (stream.capture) violate(*stream.capture, cudaErrorStreamCaptureUnsupported);
  order_with_legacy(stream);
  return scheduler_.end_of(stream.queue);
}

VectorClock Streams::point_of(const Event& event) {
  if (event.capture) violate(*event.capture, cudaErrorCapturedEvent);
  return event.point;
}

VectorClock Streams::end_of_device(int device) {
  for (const auto& capture : captures_) {
    if (capture->graph.device == device) violate(*capture, cudaErrorStreamCaptureUnsupported);
  }
  return scheduler_.end_of_device(device);
}

void Streams::begin_capture(Stream& stream, cudaStreamCaptureMode mode) {
  require(!is_legacy(stream), cudaErrorStreamCaptureUnsupported);
  require(!stream.capture, cudaErrorIllegalState);
  stream.capture = std::make_shared<Capture>(
      Capture{{.device = stream.device}, mode, std::this_thread::get_id(), {&stream}});
  stream.branch = 0;
  captures_.push_back(stream.capture);
}

Graph Streams::end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, cudaErrorIllegalState);
  if (stream.branch != 0) violate(*capture, cudaErrorStreamCaptureUnmatched);
  require(capture->mode == cudaStreamCaptureModeRelaxed ||
              capture->thread == std::this_thread::get_id(),
          cudaErrorStreamCaptureWrongThread);

  const bool joined = capture->graph.all_lead_to(stream.frontier);
  for (Stream* branch : std::exchange(capture->branches, {})) {
    branch->capture = nullptr;
    branch->frontier.clear();
  }
  std::erase(captures_, capture);
  require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
  require(joined, cudaErrorStreamCaptureUnjoined);
  return std::move(capture->graph);
}

void Streams::check_unsafe_call() {
  for (const auto& capture : captures_) {
    const bool forbidden = capture->thread == std::this_thread::get_id()
                               ? capture->mode != cudaStreamCaptureModeRelaxed
                               : capture->mode == cudaStreamCaptureModeGlobal;
    if (forbidden) violate(*capture, cudaErrorStreamCaptureUnsupported);
  }
}

void Streams::violate(Capture& capture, cudaError_t error) {
  capture.invalidated = true;
  throw ApiError{error};
}

bool Streams::is_legacy(const Stream& stream) const {
  const auto legacy = legacy_.find(stream.device);
  return legacy != legacy_.end() && &legacy->second == &stream;
}

void Streams::order_with_legacy(const Stream& stream) {
  if (stream.blocking) {
    const QueueId legacy = at(nullptr, stream.device).queue;
    scheduler_.wait(stream.queue, scheduler_.end_of(legacy));
  }
  if (!is_legacy(stream)) return;
  for (const auto& [handle, other] : streams_) {
    if (!other.blocking || other.device != stream.device) continue;
    if (other.capture) violate(*other.capture, cudaErrorStreamCaptureImplicit);
    scheduler_.wait(stream.queue, scheduler_.end_of(other.queue));
  }
}

}  // namespace reprise::emulator
