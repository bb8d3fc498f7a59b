// The semantics of CUDA streams, events and stream capture, the legacy default stream included.
#pragma once

#include <driver_types.h>

#include <cstddef>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/graph.h"
#include "runtime/handles.h"
#include "runtime/scheduler.h"

namespace reprise::emulator {

struct Stream;

struct Capture {
  Graph graph;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  std::vector<Stream*> branches;  ///< The origin first. Empty once the capture has ended.
  bool invalidated = false;
};

struct Stream {
  int device;
  bool blocking;  ///< Whether it is ordered with the legacy stream.
  QueueId queue;
  bool polled = false;
  std::shared_ptr<Capture> capture = {};
  std::size_t branch = 0;
  NodeSet frontier = {};  ///< What the next captured node depends on.
};

struct Event {
  int device;
  bool timed;
  bool recorded = false;
  bool polled = false;
  VectorClock point = {};
  std::shared_ptr<Capture> capture = {};  ///< Set if the event was last recorded in a capture.
  NodeSet frontier = {};
};

/// CUDA's rules for streams, events and capture. Breaking one throws an ApiError.
class Streams {
 public:
  explicit Streams(Scheduler& scheduler) : scheduler_(scheduler) {}

  cudaStream_t create(int device, bool blocking);
  void destroy(cudaStream_t handle);

  /// The null handle means the legacy stream of `current_device`.
  Stream& at(cudaStream_t handle, int current_device);

  /// Queues the work, or adds it to the stream's capture.
  void submit(Stream& stream, Work work);
  /// For a stream in a capture.
  static void add_node(Stream& stream, std::shared_ptr<const Work> work, cudaEvent_t event);
  ExecutableGraph::Records launch(ExecutableGraph& graph, Stream& stream);
  void record(Event& event, Stream& stream);
  void wait(Stream& stream, const Event& event);

  /// The points that the host waits for. Asking for one inside a capture ruins that capture.
  VectorClock end_of(Stream& stream);
  static VectorClock point_of(const Event& event);
  VectorClock end_of_device(int device);

  void begin_capture(Stream& stream, cudaStreamCaptureMode mode);
  Graph end_capture(Stream& stream);

  /// Throws if a capture's mode forbids this thread an unsafe call, such as cudaMalloc.
  void check_unsafe_call();

  /// Invalidates a capture, and throws.
  [[noreturn]] static void violate(Capture& capture, cudaError_t error);

 private:
  bool is_legacy(const Stream& stream) const;
  void order_with_legacy(const Stream& stream);

  Scheduler& scheduler_;
  Handles<cudaStream_t, Stream> streams_;
  std::map<int, Stream> legacy_;
  std::vector<std::shared_ptr<Capture>> captures_;
};

}  // namespace reprise::emulator
