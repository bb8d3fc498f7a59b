// The CUDA runtime as the rest of the library sees it, free of CUDA's headers. A build without
// CUDA has the same functions and no device.
//
// Each GPU has one compute stream that all threads share. All work is ordered on it, so memory can
// be reused as soon as its last user has been queued.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "reprise/kernels/kernel.h"

namespace reprise::detail::cuda {

struct Availability {
  int device_count = 0;
  std::string why_none;  ///< With no device: the cause and the remedy, as a clause.
};

/// Asks the driver once. Never throws.
const Availability& availability();

struct Properties {
  std::string name;
  int architecture = 0;  ///< 86 for sm_86.
  int multiprocessors = 0;
  std::size_t memory_bytes = 0;
  std::size_t shared_bytes_per_block = 0;  ///< With opt-in.
};

const Properties& properties(int device);
/// Whether the device has TF32 and bfloat16 tensor cores, and this build has code for them.
bool has_tensor_cores(int device);

/// Makes `device` current and returns its compute stream, with its fault record.
kernels::CudaStream compute_stream(int device);

/// 256-byte aligned, or null if the device has no room.
void* allocate(int device, std::size_t bytes);
/// Safe while queued work still uses the memory, and while the process exits.
void release(int device, void* memory) noexcept;

/// So many bytes travel as a kernel's arguments, which may take 4 KB in all.
inline constexpr std::size_t kMaxArgumentUpload = 4000;
inline constexpr std::size_t kMaxReadback = 256;

/// Copies from the host, in stream order. `from` may be reused on return. The host waits for the
/// device only beyond kMaxArgumentUpload bytes.
void upload(int device, void* to, const void* from, std::size_t bytes);
/// Copies within the device, in stream order.
void copy(int device, void* to, const void* from, std::size_t bytes);
/// Copies to the host and waits. Throws, and clears, the device's index fault if there is one.
void download(int device, void* to, const void* from, std::size_t bytes);
/// Waits for the compute stream. Throws an index fault as `download` does.
void synchronize(int device);

/// A download of up to kMaxReadback bytes that is queued now, and waited for later.
class Readback {
 public:
  Readback(int device, const void* from, std::size_t bytes);

  /// Waits for the copy, and for nothing queued after it. Throws an index fault as `download` does.
  void take(void* to) const;

 private:
  struct Letter;

  int device_;
  std::size_t bytes_;
  std::shared_ptr<Letter> letter_;
};

/// Launches captured once and replayed as one CUDA Graph.
class Graph {
 public:
  /// A launch's place in a graph with branches. It follows the earlier nodes of its own branch.
  struct Node {
    std::size_t launch;  ///< The caller's number for it.
    int branch;
    std::vector<std::size_t> waits_for = {};  ///< Earlier nodes of other branches.
  };

  /// Captures what `enqueue` queues on the stream that it is given. Nothing runs yet, and other
  /// threads may go on using the device meanwhile.
  Graph(int device, const std::function<void(kernels::CudaStream&)>& enqueue);
  /// Captures a graph with branches, with a call of `enqueue` for each node's launch.
  Graph(int device, std::span<const Node> nodes,
        const std::function<void(std::size_t, kernels::CudaStream&)>& enqueue);

  /// Queues the graph on the compute stream.
  void launch() const;

 private:
  int device_;
  std::shared_ptr<void> executable_;
};

/// A point in time on a device's compute stream.
class Event {
 public:
  explicit Event(int device);

  void record();
  /// In a capture: each launch of the graph will record it.
  void record_in_graph(const kernels::CudaStream& stream);
  /// Never waits.
  bool has_happened() const;
  /// Waits for this event.
  double seconds_since(const Event& start) const;

  int device() const { return device_; }
  friend bool operator==(const Event&, const Event&) = default;

 private:
  int device_;
  std::shared_ptr<void> handle_;
};

}  // namespace reprise::detail::cuda
