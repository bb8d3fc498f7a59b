// Collective operations, in which all the ranks of a job take part, and NCCL's communicator for
// performing them on GPUs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "reprise/kernels/kernel.h"

namespace reprise::detail {

struct Collective {
  enum class Kind : std::uint8_t { sum, min, max, broadcast };
  /// bfloat16 is for sums alone.
  enum class Number : std::uint8_t { byte, int32, int64, float32, float64, bfloat16 };

  Kind kind = Kind::sum;
  Number number = Number::byte;
  int root = 0;  ///< Of a broadcast.
  std::int64_t count = 0;

  std::int64_t bytes_each() const {
    if (number == Number::byte) return 1;
    if (number == Number::bfloat16) return 2;
    return number == Number::int32 || number == Number::float32 ? 4 : 8;
  }
  std::int64_t bytes() const { return count * bytes_each(); }

  friend bool operator==(const Collective&, const Collective&) = default;
};

namespace cuda {

/// One rank's end of an NCCL communicator. NCCL is opened on first use.
class Communicator {
 public:
  using Id = std::array<std::byte, 128>;

  /// Throws, with the remedy, unless NCCL can be used.
  static void require_library();
  /// One rank makes the id, and hands it to the others.
  static Id make_id();

  /// Returns once all ranks have joined, each with a GPU of its own.
  Communicator(const Id& id, int rank, int size, int device);

  int device() const { return device_; }
  /// Queues the collective, which works in place, behind what `stream` has so far. It runs on a
  /// stream of its own, and nothing waits for it.
  void enqueue(const Collective& collective, void* data, const kernels::CudaStream& stream) const;
  /// Whether all that is queued is done. Throws if NCCL has met an error in the meantime.
  bool is_idle() const;
  /// Waits for what is queued, and closes. Destroyed without that, it aborts what is queued.
  void finish();

 private:
  int device_;
  std::shared_ptr<struct CommunicatorHandle> handle_;
};

}  // namespace cuda
}  // namespace reprise::detail
