// The global state of the emulated CUDA runtime, and the wrapper that every API call runs in.
#pragma once

#include <driver_types.h>
#include <emulator/emulator.h>

#include <map>
#include <mutex>
#include <new>
#include <string>
#include <type_traits>

#include "device/findings.h"
#include "device/memory.h"
#include "device/multiprocessor.h"
#include "runtime/api_error.h"
#include "runtime/coverage.h"
#include "runtime/faults.h"
#include "runtime/handles.h"
#include "runtime/kernels.h"
#include "runtime/models.h"
#include "runtime/scheduler.h"
#include "runtime/streams.h"

namespace reprise::emulator {

/// What CUDA keeps for each host thread.
struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
};

ThreadState& this_thread();

/// The emulated machine. Device work runs on whichever host thread waits for it, under the lock.
struct Runtime {
  Machine machine = machine_from_environment();
  Faults faults = faults_from_environment();
  FindingLog log;
  AddressSpace memory;
  Multiprocessor multiprocessor;
  Scheduler scheduler{memory, log};
  Streams streams{scheduler};
  Kernels kernels{memory};
  Handles<cudaEvent_t, Event> events;
  Handles<cudaGraph_t, Graph> graphs;
  Handles<cudaGraphExec_t, ExecutableGraph> executable_graphs;

  CallCounts calls;
  VectorClock latest_graph;  ///< The end of the graph that was launched last.
  Coverage coverage;
  std::map<std::string, KernelStatistics>* statistics = nullptr;  ///< Null unless requested.
  std::vector<GraphOutline>* launched_graphs = nullptr;           ///< Likewise.

  const Model& model() const { return model_of(machine.architecture); }
  Stream& stream(cudaStream_t handle) { return streams.at(handle, this_thread().device); }

  /// Throws an ApiError if a capture forbids this thread to allocate, free or wait.
  void check_unsafe_call() { streams.check_unsafe_call(); }

  /// Blocks the host until a point is reached. Throws an ApiError if work faults on the way.
  void synchronize(const VectorClock& point);

  /// Throws an ApiError if there is no device, or if its context is lost.
  void require_usable() const;
};

/// Holds the lock on the process's runtime until it is destroyed.
class LockedRuntime {
 public:
  LockedRuntime();

  Runtime& operator*() const { return runtime_; }
  Runtime* operator->() const { return &runtime_; }

 private:
  std::scoped_lock<std::mutex> lock_;
  Runtime& runtime_;
};

/// Runs `body(runtime)` as a call of the runtime API, and returns its status.
template <class Body>
cudaError_t api_call(Body body) {
  const LockedRuntime runtime;
  try {
    runtime->require_usable();
    body(*runtime);
    return cudaSuccess;
  } catch (const ApiError& error) {
    if (error.status != cudaErrorNotReady) this_thread().last_error = error.status;
    return error.status;
  } catch (const std::bad_alloc&) {
    return this_thread().last_error = cudaErrorMemoryAllocation;
  }
}

/// Stores a call's result, through a pointer that must not be null.
template <class T>
void store_result(T* result, const std::type_identity_t<T>& value) {
  require(result != nullptr);
  *result = value;
}

}  // namespace reprise::emulator
