// The calls to the CUDA runtime: streams, memory, transfers, CUDA Graphs and events.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "cuda/runtime/capture_lock.h"
#include "cuda/runtime/check.h"
#include "cuda/runtime/upload.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/cuda_transfer.h"
#include "reprise/kernels/detail/index_fault.h"

namespace reprise::detail::cuda {
namespace {

/// Memory on the device or pinned, with the call that frees it.
struct Allocation {
  void* memory;
  cudaError_t (*free)(void*);
};

struct DeviceState {
  std::once_flag started;
  cudaStream_t stream = nullptr;
  cudaStream_t copy_stream = nullptr;
  IndexFault* fault = nullptr;

  std::mutex mailbox_mutex;
  std::vector<Mailbox*> spare_mailboxes;  // Never freed, which would wait for the device.

  std::recursive_mutex capture_mutex;  // Held for the whole of a capture.

  // cudaFree may wait for the whole device, which ruins a capture on any thread. So what is
  // released during a capture is freed when that ends.
  std::mutex release_mutex;
  bool is_capturing = false;
  std::vector<Allocation> released;
};

/// The device that this thread last asked for.
thread_local int current_device = -1;

DeviceState& state_of(int device) {
  // Never destroyed: tensors with static storage release their memory at any point of the exit.
  static auto& states = *new std::vector<DeviceState>(availability().device_count);
  return states.at(device);
}

/// Takes ownership of a CUDA object.
template <class Object>
std::shared_ptr<Object> own(Object* object, cudaError_t (*destroy)(Object*)) {
  return {object, destroy};
}

std::shared_ptr<CUstream_st> make_stream(const char* op) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), op, "cudaStreamCreateWithFlags");
  return own(stream, cudaStreamDestroy);
}

std::shared_ptr<CUevent_st> make_event(unsigned flags, const char* op) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), op, "cudaEventCreateWithFlags");
  return own(event, cudaEventDestroy);
}

void clear_fault(IndexFault* fault, cudaStream_t stream) {
  check(cudaMemsetAsync(fault, 0, sizeof(IndexFault), stream), "device", "cudaMemsetAsync");
}

void start(DeviceState& state) {
  for (cudaStream_t* stream : {&state.stream, &state.copy_stream}) {
    check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "device",
          "cudaStreamCreateWithFlags");
  }
  void* fault = nullptr;
  check(cudaMalloc(&fault, sizeof(IndexFault)), "device", "cudaMalloc");
  state.fault = static_cast<IndexFault*>(fault);
  clear_fault(state.fault, state.stream);
  // Enough for a loop that reads two results a step late.
  constexpr std::size_t kFirstMailboxes = 8;
  void* mailboxes = nullptr;
  check(cudaMallocHost(&mailboxes, kFirstMailboxes * sizeof(Mailbox)), "device", "cudaMallocHost");
  for (Mailbox& each : std::span(static_cast<Mailbox*>(mailboxes), kFirstMailboxes)) {
    state.spare_mailboxes.push_back(&each);
  }
}

/// Errors are dropped: they mean that the process is exiting, or that the context is lost and the
/// next call will say so.
void free_when_idle(int device, const Allocation& allocation) {
  cudaSetDevice(device);
  cudaStreamSynchronize(state_of(device).stream);
  allocation.free(allocation.memory);
  // A destructor can run in the middle of a launch on another device.
  if (current_device >= 0) cudaSetDevice(current_device);
  cudaGetLastError();
}

void free_outside_captures(int device, const Allocation& allocation) {
  if (allocation.memory == nullptr) return;
  DeviceState& state = state_of(device);
  const std::scoped_lock lock(state.release_mutex);
  if (state.is_capturing) {
    state.released.push_back(allocation);
  } else {
    free_when_idle(device, allocation);
  }
}

/// Null if `call` finds no room.
void* allocate_by(cudaError_t (*call)(void**, std::size_t), const char* name, int device,
                  std::size_t bytes) {
  compute_stream(device);
  bytes = std::max<std::size_t>(bytes, 1);  // For none CUDA gives null, which here means no room.
  void* memory = nullptr;
  cudaError_t status = call(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    // Another thread's capture may be holding back what has been released to make room.
    const auto after_capture = lock_out_captures(device);
    status = call(&memory, bytes);
    cudaGetLastError();
    if (status == cudaErrorMemoryAllocation) return nullptr;
  }
  check(status, "allocate", name);
  return memory;
}

/// While it lives, releases are put off.
class DeferReleases {
 public:
  explicit DeferReleases(int device) : device_(device), state_(state_of(device)) {
    const std::scoped_lock lock(state_.release_mutex);
    state_.is_capturing = true;
  }
  ~DeferReleases() {
    const std::scoped_lock lock(state_.release_mutex);
    state_.is_capturing = false;
    for (const Allocation& allocation : state_.released) free_when_idle(device_, allocation);
    state_.released.clear();
  }
  DeferReleases(const DeferReleases&) = delete;
  DeferReleases& operator=(const DeferReleases&) = delete;

 private:
  int device_;
  DeviceState& state_;
};

/// Captures on a stream of its own, so that other threads keep the compute stream.
std::shared_ptr<CUgraph_st> capture(int device, const std::function<void(CudaStream&)>& enqueue) {
  CudaStream stream = compute_stream(device);
  const auto side_stream = make_stream("compile");
  stream.handle = side_stream.get();

  const auto alone = lock_out_captures(device);
  const DeferReleases deferral(device);
  check(cudaStreamBeginCapture(side_stream.get(), cudaStreamCaptureModeThreadLocal), "compile",
        "cudaStreamBeginCapture");
  cudaGraph_t graph = nullptr;
  try {
    enqueue(stream);
  } catch (...) {
    // Until its capture ends, this thread may not even allocate.
    if (cudaStreamEndCapture(side_stream.get(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(side_stream.get(), &graph), "compile", "cudaStreamEndCapture");
  return own(graph, cudaGraphDestroy);
}

/// The streams and events by which a capture forks and joins. They outlive the capture.
class Branches {
 public:
  Branches(int device, std::span<const Graph::Node> nodes) : nodes_(nodes), ends_(nodes.size()) {
    compute_stream(device);
    for (const Graph::Node& node : nodes) {
      while (std::ssize(streams_) < node.branch) streams_.push_back(make_stream(kOp));
      for (const std::size_t earlier : node.waits_for) {
        if (ends_[earlier] == nullptr) ends_[earlier] = make_event(cudaEventDisableTiming, kOp);
      }
    }
    fork_ = make_event(cudaEventDisableTiming, kOp);
  }

  void capture(const CudaStream& origin,
               const std::function<void(std::size_t, CudaStream&)>& enqueue) const {
    record(fork_.get(), origin.handle);
    for (const auto& stream : streams_) wait(stream.get(), fork_.get());
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      const auto& [launch, branch, waits_for] = nodes_[i];
      CudaStream stream = origin;
      if (branch > 0) stream.handle = streams_[branch - 1].get();
      for (const std::size_t earlier : waits_for) wait(stream.handle, ends_[earlier].get());
      enqueue(launch, stream);
      if (ends_[i] != nullptr) record(ends_[i].get(), stream.handle);
    }
    for (const auto& stream : streams_) {
      record(fork_.get(), stream.get());
      wait(origin.handle, fork_.get());
    }
  }

 private:
  static constexpr const char* kOp = "compile";

  static void record(cudaEvent_t event, cudaStream_t stream) {
    check(cudaEventRecord(event, stream), kOp, "cudaEventRecord");
  }
  static void wait(cudaStream_t stream, cudaEvent_t event) {
    check(cudaStreamWaitEvent(stream, event, 0), kOp, "cudaStreamWaitEvent");
  }

  std::span<const Graph::Node> nodes_;
  std::vector<std::shared_ptr<CUstream_st>> streams_;  // Of the branches after the first.
  std::vector<std::shared_ptr<CUevent_st>> ends_;      // Of the nodes that others wait for.
  std::shared_ptr<CUevent_st> fork_;
};

}  // namespace

CudaStream compute_stream(int device) {
  check(cudaSetDevice(device), "device", "cudaSetDevice");
  current_device = device;
  DeviceState& state = state_of(device);
  std::call_once(state.started, start, state);
  return {{.fault = state.fault}, device, state.stream};
}

std::unique_lock<std::recursive_mutex> lock_out_captures(int device) {
  return std::unique_lock(state_of(device).capture_mutex);
}

void* allocate(int device, std::size_t bytes) {
  return allocate_by(cudaMalloc, "cudaMalloc", device, bytes);
}

void release(int device, void* memory) noexcept {
  free_outside_captures(device, {memory, cudaFree});
}

void* allocate_pinned(int device, std::size_t bytes) {
  return allocate_by(cudaMallocHost, "cudaMallocHost", device, bytes);
}

void release_pinned(int device, void* memory) noexcept {
  free_outside_captures(device, {memory, cudaFreeHost});
}

void upload(int device, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  CudaStream stream = compute_stream(device);
  stream.op = "upload";
  if (bytes <= kMaxArgumentUpload) {
    upload_as_arguments(to, from, bytes, stream);
    return;
  }
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream.handle), stream.op,
        "cudaMemcpyAsync");
  // If the caller has pinned `from`, the copy has not read it yet.
  check(cudaStreamSynchronize(stream.handle), stream.op, "cudaStreamSynchronize");
}

void copy(int device, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, compute_stream(device).handle),
        "copy", "cudaMemcpyAsync");
}

/// A mailbox, and the event after which it is full.
struct Readback::Letter {
  explicit Letter(int device) : state(state_of(device)) {
    const std::scoped_lock lock(state.mailbox_mutex);
    if (state.spare_mailboxes.empty()) {
      void* memory = nullptr;
      check(cudaMallocHost(&memory, sizeof(Mailbox)), "download", "cudaMallocHost");
      state.spare_mailboxes.push_back(static_cast<Mailbox*>(memory));
    }
    mailbox = state.spare_mailboxes.back();
    state.spare_mailboxes.pop_back();
  }
  /// If it has yet to be filled, its next use is behind that in the stream.
  ~Letter() {
    const std::scoped_lock lock(state.mailbox_mutex);
    state.spare_mailboxes.push_back(mailbox);
  }
  Letter(const Letter&) = delete;
  Letter& operator=(const Letter&) = delete;

  DeviceState& state;
  std::shared_ptr<CUevent_st> filled = make_event(cudaEventDisableTiming, "download");
  Mailbox* mailbox = nullptr;
};

Readback::Readback(int device, const void* from, std::size_t bytes)
    : device_(device), bytes_(bytes) {
  CudaStream stream = compute_stream(device);
  stream.op = "download";
  letter_ = std::make_shared<Letter>(device);
  post(letter_->mailbox, from, bytes, stream);
  check(cudaEventRecord(letter_->filled.get(), stream.handle), stream.op, "cudaEventRecord");
}

void Readback::take(void* to) const {
  check(cudaEventSynchronize(letter_->filled.get()), "download", "cudaEventSynchronize");
  const Mailbox& mailbox = *letter_->mailbox;
  if (to != nullptr) std::copy_n(mailbox.bytes, bytes_, static_cast<std::uint8_t*>(to));
  if (mailbox.fault.raised == 0) return;
  const CudaStream stream = compute_stream(device_);
  clear_fault(stream.fault, stream.handle);
  throw_index_fault(mailbox.fault);
}

void download(int device, void* to, const void* from, std::size_t bytes) {
  if (bytes <= kMaxReadback) return Readback(device, from, bytes).take(to);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, compute_stream(device).handle),
        "download", "cudaMemcpyAsync");
  synchronize(device);
}

void synchronize(int device) { Readback(device, nullptr, 0).take(nullptr); }

Transfer::Transfer(int device, std::span<const Copy> copies) : device_(device) {
  constexpr const char* kOp = "transfer";
  const CudaStream compute = compute_stream(device);
  cudaStream_t stream = state_of(device).copy_stream;
  const auto memory_is_free = make_event(cudaEventDisableTiming, kOp);
  // The host waits for this one only when it is ahead of the device, so it may as well sleep.
  const auto done = make_event(cudaEventDisableTiming | cudaEventBlockingSync, kOp);

  check(cudaEventRecord(memory_is_free.get(), compute.handle), kOp, "cudaEventRecord");
  check(cudaStreamWaitEvent(stream, memory_is_free.get(), 0), kOp, "cudaStreamWaitEvent");
  for (const Copy& each : copies) {
    check(cudaMemcpyAsync(each.to, each.from, each.bytes, cudaMemcpyHostToDevice, stream), kOp,
          "cudaMemcpyAsync");
  }
  check(cudaEventRecord(done.get(), stream), kOp, "cudaEventRecord");
  done_ = done;
}

Transfer::~Transfer() {
  // An error is dropped for the reasons that `free_when_idle` gives.
  if (cudaEventSynchronize(static_cast<cudaEvent_t>(done_.get())) != cudaSuccess) {
    cudaGetLastError();
  }
}

void Transfer::join_compute_stream() const {
  auto* const done = static_cast<cudaEvent_t>(done_.get());
  check(cudaStreamWaitEvent(compute_stream(device_).handle, done, 0), "transfer",
        "cudaStreamWaitEvent");
}

Graph::Graph(int device, const std::function<void(CudaStream&)>& enqueue) : device_(device) {
  const auto graph = capture(device, enqueue);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph.get(), 0), "compile", "cudaGraphInstantiate");
  executable_ = own(executable, cudaGraphExecDestroy);
}

Graph::Graph(int device, std::span<const Node> nodes,
             const std::function<void(std::size_t, CudaStream&)>& enqueue)
    : Graph(device, [&, branches = Branches(device, nodes)](CudaStream& origin) {
        branches.capture(origin, enqueue);
      }) {}

void Graph::launch() const {
  check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(executable_.get()),
                        compute_stream(device_).handle),
        "compile", "cudaGraphLaunch");
}

Event::Event(int device) : device_(device) {
  compute_stream(device);
  handle_ = make_event(cudaEventDefault, "timing");
}

void Event::record() {
  check(cudaEventRecord(static_cast<cudaEvent_t>(handle_.get()), compute_stream(device_).handle),
        "timing", "cudaEventRecord");
}

void Event::record_in_graph(const CudaStream& stream) {
  check(cudaEventRecordWithFlags(static_cast<cudaEvent_t>(handle_.get()), stream.handle,
                                 cudaEventRecordExternal),
        "timing", "cudaEventRecordWithFlags");
}

bool Event::has_happened() const {
  const cudaError_t status = cudaEventQuery(static_cast<cudaEvent_t>(handle_.get()));
  if (status != cudaErrorNotReady) check(status, "timing", "cudaEventQuery");
  return status == cudaSuccess;
}

double Event::seconds_since(const Event& start) const {
  auto* const end = static_cast<cudaEvent_t>(handle_.get());
  check(cudaEventSynchronize(end), "timing", "cudaEventSynchronize");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, static_cast<cudaEvent_t>(start.handle_.get()), end),
        "timing", "cudaEventElapsedTime");
  return milliseconds * 1e-3;
}

}  // namespace reprise::detail::cuda
