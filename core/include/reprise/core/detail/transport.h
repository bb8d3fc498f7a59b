// The interface for non-blocking collectives (all-gather, all-reduce, broadcast) on host memory.
// Its MPI implementation is an optional target, so that core needs no MPI.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "reprise/core/group.h"
#include "reprise/kernels/detail/collective.h"

namespace reprise::detail {

struct Place {
  int rank = 0, size = 1;
  int local_rank = 0, local_size = 1;
};

/// No call waits. The caller makes sure that all ranks start matching operations. One gather and
/// one other collective may be under way together, begun in either order.
class Transport {
 public:
  enum class Heartbeat : std::uint8_t { waiting, working };

  virtual ~Transport() = default;

  virtual Place place() const = 0;
  /// The result will hold every rank's `mine`, in their order, until the next gather.
  virtual std::span<const std::byte> start_gather(std::span<const std::byte> mine) = 0;
  /// Starts a collective that works in place on `data`.
  virtual void start(const Collective& collective, void* data) = 0;
  // Each moves both operations on, and tells whether its own is done.
  virtual bool poll_gather() = 0;
  virtual bool poll() = 0;
  /// For a group that did not end in order: at exit, do not wait for the other ranks.
  virtual void abandon() = 0;

  /// Sends the heartbeat to every other rank.
  virtual void send_heartbeat(Heartbeat heartbeat) = 0;
  /// The next heartbeat that has arrived, with its sender.
  virtual std::optional<std::pair<int, Heartbeat>> receive_heartbeat() = 0;
};

struct GroupAccess {
  static distributed::Group make(std::unique_ptr<Transport> transport,
                                 const distributed::WorldOptions& options);
};

}  // namespace reprise::detail
