// Collectives as kernel launches, so that `compile` replays them and the profiler times them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "reprise/core/detail/any_kernel.h"
#include "reprise/core/detail/transport.h"
#include "reprise/core/tensor.h"

namespace reprise::detail {

class Connection;

/// A running checksum of what a buffer's numbers mean, which all ranks must share.
class Layout {
 public:
  Layout& add(std::span<const std::byte> bytes);
  Layout& add(const Shape& shape);

  std::uint32_t checksum() const { return checksum_; }

 private:
  std::uint32_t checksum_ = 0;
};

/// A collective as one launch, or as three between which other work can go on.
enum class Part : std::uint8_t {
  whole,
  start,
  meeting,  ///< Waits until every rank has started it.
  end,
};

/// Launches a collective on a contiguous tensor, in place.
void exchange(const std::shared_ptr<Connection>& connection, const char* op, const Tensor& x,
              Collective::Kind kind, const Layout& layout, int root = 0, Part part = Part::whole);

/// Launches a collective on a few numbers of the host. The profile counts its time as waiting for
/// the others.
void exchange(const std::shared_ptr<Connection>& connection, const char* op,
              std::span<double> numbers, Collective::Kind kind);

}  // namespace reprise::detail
