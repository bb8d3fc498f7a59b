// How ranks reach each other's host memory. MPI's is in an optional target, so that core needs
// none.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "reprise/core/group.h"
#include "reprise/kernels/detail/collective.h"

namespace reprise::detail {

struct Place {
  int rank = 0, size = 1;
  int local_rank = 0, local_size = 1;
};

/// Its caller has made sure that all ranks make matching calls.
class Transport {
 public:
  using Patience = std::optional<std::chrono::seconds>;

  virtual ~Transport() = default;

  virtual Place place() const = 0;
  /// Fills `all` with each rank's `mine`. This is where ranks wait for each other, so it should
  /// soon sleep. It is false if patience ran out, and then the transport is of no further use.
  virtual bool all_gather(std::span<const std::byte> mine, std::span<std::byte> all,
                          Patience patience) = 0;
  /// In place.
  virtual void perform(const Collective& collective, void* data) = 0;
};

struct GroupAccess {
  static distributed::Group make(std::unique_ptr<Transport> transport);
};

}  // namespace reprise::detail
